// The list of an agent's issues, each a link to its examples.
import type { IssueView } from "../model.ts";
import { moment, percent, plural, range } from "./format.ts";
import { Badge, Bar, Scope, useFirstFew } from "./parts.tsx";
import { ALL_EXAMPLES, linkTo, type Place } from "./place.ts";

const SHOWN_AT_FIRST = 8;
const TONES = { open: "plain", fixed: "good", returned: "bad", ignored: "plain" } as const;

const describe = ({ picks, since }: IssueView): string =>
  [picks > 0 && plural(picks, "pick"), since && `since ${moment(Date.parse(since))}`].filter(Boolean).join(" · ");

export function Issues({ issues, place }: { issues: IssueView[]; place: Place }) {
  const { evaluator, version } = place;
  const rows = issues.filter(
    (one) =>
      (evaluator === undefined || one.failed.includes(evaluator)) && (!version || one.versions.includes(version)),
  );
  const { shown, more } = useFirstFew(rows, SHOWN_AT_FIRST);
  const largest = Math.max(...rows.map(({ share }) => share?.estimate ?? 0));
  return (
    <div class="issues">
      <h3>
        Issues, by share of traffic{" "}
        <Scope of={[place.range !== undefined && "7 days", version !== undefined && "all versions"]} />
      </h3>
      {rows.length === 0 && <p class="muted">None within these filters.</p>}
      <ol class="list ranking">
        {shown.map((issue) => {
          const { id, title, state, share } = issue;
          return (
            <li key={id}>
              <a
                href={linkTo({ ...place, ...ALL_EXAMPLES, issue: id, section: "examples" })}
                aria-current={place.issue === id}
              >
                <span class="what">
                  <span>
                    <b dir="auto">{title}</b> {state && <Badge tone={TONES[state]}>{state}</Badge>}
                  </span>
                  <span class="muted">{describe(issue)}</span>
                </span>
                {share && (
                  <span class="size">
                    <span>
                      {percent(share.estimate)} <span class="muted">{range(share.low, share.high)}</span>
                    </span>
                    <Bar share={largest && share.estimate / largest} tone="bad" />
                  </span>
                )}
              </a>
            </li>
          );
        })}
      </ol>
      {more}
    </div>
  );
}
