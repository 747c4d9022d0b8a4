// The list of an agent's issues, each a link to its examples.
import type { IssueList } from "../../issues/list.ts";
import type { IssueView } from "../model.ts";
import { toReviewScope } from "./agreement.tsx";
import { moment, percent, plural, range } from "./format.ts";
import { Badge, Bar, Scope, useFirstFew } from "./parts.tsx";
import { ALL_EXAMPLES, linkTo, type Place, placeOfView, type View } from "./place.ts";
import { session, useServer } from "./source.ts";

const SHOWN_AT_FIRST = 8;
export const TONES = { open: "plain", fixed: "good", returned: "bad", ignored: "plain" } as const;
/** The id of the failures that are in no issue. */
const REMAINDER = "(none)";

/** The file has no figures of one issue, so there an issue only narrows the examples. */
export const hasPage = (id: string): boolean => session !== undefined && id !== REMAINDER;

const describe = ({ picks, since }: IssueView): string =>
  [picks > 0 && plural(picks, "pick"), since && `since ${moment(Date.parse(since))}`].filter(Boolean).join(" · ");

/** The stored list is up to some hours old, so a server is asked for today's, with every rename and merge in it. */
function useCurrent(view: View, stored: IssueView[]): IssueView[] {
  const { data } = useServer<IssueList>(view.name, "issues", toReviewScope(view, {}));
  if (!data) return stored;
  // Other runs may share an adhoc run's window, so it keeps its own figures.
  if ("run" in view) {
    return stored.map((one) => {
      const { title, state } = data.issues.find(({ id }) => id === one.id) ?? one;
      return { ...one, title, state };
    });
  }
  const find = (id: string) => stored.find((one) => one.id === id);
  const remainder = find(REMAINDER);
  return [
    ...data.issues.map((issue) => ({
      failed: [],
      examples: [],
      ...find(issue.id),
      ...issue,
      since: issue.changes.at(-1)?.since ?? issue.firstSeen,
    })),
    ...(remainder ? [{ ...remainder, ...data.remainder }] : []),
  ];
}

export function Issues({ view, stored, place }: { view: View; stored: IssueView[]; place: Place }) {
  const issues = useCurrent(view, stored);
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
                href={linkTo({
                  ...(hasPage(id) ? placeOfView(view) : { ...place, ...ALL_EXAMPLES, section: "examples" }),
                  issue: id,
                })}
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
