// What changed in an agent, each change with the lines that it added and removed.
import type { Change } from "../../model/results.ts";
import { moment, plural } from "./format.ts";
import { useFirstFew } from "./parts.tsx";

const SHOWN_AT_FIRST = 5;

function Diff({ change: { at, what, added, removed } }: { change: Change }) {
  const title = (
    <>
      <b>{what}</b> <span class="muted">{moment(Date.parse(at))}</span>{" "}
    </>
  );
  if (what === "version" || what === "model") {
    return (
      <p>
        {title}
        <bdi>{removed.join(", ")}</bdi> → <bdi>{added.join(", ")}</bdi>
      </p>
    );
  }
  if (added.length + removed.length === 0) return <p>{title} The text is not stored.</p>;
  return (
    <details>
      <summary>
        {title}
        {plural(added.length, "line")} added, {removed.length} removed
      </summary>
      {removed.map((line) => (
        <del dir="auto">− {line}</del>
      ))}
      {added.map((line) => (
        <ins dir="auto">+ {line}</ins>
      ))}
    </details>
  );
}

export function Diffs({ diffs = [] }: { diffs: Change[] | undefined }) {
  const { shown, more } = useFirstFew(diffs, SHOWN_AT_FIRST);
  if (diffs.length === 0) return null;
  return (
    <>
      <h3>What changed in the last week</h3>
      <ol class="list diffs">
        {shown.map((change) => (
          <li>
            <Diff change={change} />
          </li>
        ))}
      </ol>
      {more}
    </>
  );
}
