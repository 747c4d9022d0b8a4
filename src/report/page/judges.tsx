// What gave the scores, and which of them are too new to alert on.
import type { Tally } from "../../results/rollups/schema.ts";
import { DAY } from "../../util/time.ts";
import { Command } from "./parts.tsx";
import { hasEvaluator, listScores, type Place, type View } from "./place.ts";

export function Judges({ view, tally, place }: { view: View; tally: Tally; place: Place }) {
  const shown = (view.findings?.judges ?? []).filter(
    ({ name, series }) =>
      hasEvaluator(place, { evaluator: name }) && listScores(tally).some((one) => one.series === series),
  );
  if (shown.length === 0) return null;
  return (
    <details>
      <summary>What judged this</summary>
      {shown.map(({ name, judge, model, series, criteria }) => (
        <p class="hint" style="white-space: pre-line; overflow-wrap: anywhere">
          <strong>{name}</strong>: {judge === "chat" ? model : ["Foundry", model].filter(Boolean).join(" with ")},
          defined in <code>series/{series}.json</code>
          {criteria && `\n${criteria}`}
        </p>
      ))}
    </details>
  );
}

const toDate = (at: number): string => new Date(at).toISOString().slice(0, 10);

/** `all` is the agent's whole history. A drop is tested only against a day or more of its own series. */
export function NoBaseline({ view, all }: { view: View; all: Tally }) {
  const young = listScores(all).filter(({ from, to, rate }) => rate && to - from < DAY);
  if (young.length === 0) return null;
  const flags = { agent: view.name, from: toDate(all.to - 7 * DAY), to: toDate(all.to + DAY) };
  return (
    <div class="caveat">
      No baseline yet for {young.map(({ name }) => name).join(", ")}: a drop raises no alert until a series has a day of
      history.
      {young.some(({ from }) => from > all.from) && (
        <>
          {" "}
          To give it one now: <Command name="rejudge" flags={{ ...flags, adopt: true }} />
        </>
      )}
    </div>
  );
}
