// All that the reader has chosen is in the address, so a link shows the same to a colleague and Back undoes a step.
import type { Measure } from "../../results/measure.ts";
import type { Slice, Tally } from "../../results/rollups/schema.ts";
import type { AdhocView, AgentView } from "../model.ts";

const KEYS = [
  "agent",
  "run",
  "range",
  "evaluator",
  "version",
  "dimension",
  "value",
  "issue",
  "from",
  "to",
  "outcome",
  "q",
  "page",
  "example",
  "pick",
  "review",
  "section",
] as const;

/** A key that is left out admits everything. An empty `version` is that of the traces that name none. */
export type Place = Partial<Record<(typeof KEYS)[number], string>>;

export type View = AgentView | AdhocView;

export function readPlace(): Place {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(KEYS.flatMap((key) => (given.has(key) ? [[key, given.get(key)!]] : [])));
}

export const linkTo = (place: Place): string =>
  `#${new URLSearchParams(KEYS.flatMap((key) => (place[key] === undefined ? [] : [[key, place[key]]]))).toString()}`;

export const placeOfView = (view: View): Place => ({ agent: view.name, run: "run" in view ? view.run : undefined });

/** Goes with any change of what is listed. */
export const FIRST_PAGE: Place = { page: undefined, example: undefined };

/** Takes away all that narrows the examples alone. */
export const ALL_EXAMPLES: Place = {
  issue: undefined,
  dimension: undefined,
  value: undefined,
  from: undefined,
  to: undefined,
  outcome: undefined,
  q: undefined,
  ...FIRST_PAGE,
};

export function go(place: Place): void {
  location.hash = linkTo({ ...place, section: undefined });
}

/** For typing, where each letter must not become a step of the history. */
export function replacePlace(place: Place): void {
  history.replaceState(history.state, "", linkTo({ ...place, section: undefined }));
  dispatchEvent(new Event("hashchange"));
}

/** The slice, as `--where` takes it. */
export const listConditions = ({ version, dimension, value = "", issue }: Place): string[] =>
  [
    version !== undefined && `version=${version || "(none)"}`,
    dimension !== undefined && `${dimension}=${value}`,
    issue !== undefined && `issue=${issue}`,
  ].filter((one) => one !== false);

export const getTally = (view: View): Tally | undefined => ("run" in view ? view.tally : view.past?.week.tally);

/** Names the view's runs to the server. */
export const scopeOf = (view: View) => ("run" in view ? { run: view.run } : { purpose: "monitoring" });

/** What the agent's traffic is counted in. */
export const nounOf = ({ unit }: View): string => (unit === "conversation" ? "conversation" : "request");

export const hasVersion = (place: Place, { version }: { version: string | null }): boolean =>
  place.version === undefined || place.version === (version ?? "");

export const hasEvaluator = (place: Place, { evaluator }: { evaluator: string }): boolean =>
  place.evaluator === undefined || place.evaluator === evaluator;

export const listScores = ({ measures }: Slice): Measure[] => measures.filter(({ source }) => source === "evaluator");
export const listChecks = ({ measures }: Slice): Measure[] => measures.filter(({ source }) => source === "check");
