// All that the reader has chosen is in the address, so a link shows the same to a colleague and Back undoes a step.
import type { Measure } from "../../results/measure.ts";
import type { Slice } from "../../results/rollups/schema.ts";
import type { AdhocView, AgentView } from "../model.ts";

const KEYS = [
  "agent",
  "run",
  "range",
  "evaluator",
  "version",
  "topic",
  "kind",
  "dimension",
  "value",
  "q",
  "example",
] as const;

/** A key that is left out admits everything. An empty `version` is that of the traces that name none. */
export type Place = Partial<Record<(typeof KEYS)[number], string>>;

export type View = AgentView | AdhocView;

export interface SectionProps {
  view: View;
  place: Place;
  isUnjudged: boolean;
}

export function readPlace(): Place {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(KEYS.flatMap((key) => (given.has(key) ? [[key, given.get(key)!]] : [])));
}

export const linkTo = (place: Place): string =>
  `#${new URLSearchParams(KEYS.flatMap((key) => (place[key] === undefined ? [] : [[key, place[key]]]))).toString()}`;

export const placeOfView = (view: View): Place => ({ agent: view.name, run: "run" in view ? view.run : undefined });

/** Takes away all that narrows the examples alone. */
export const ALL_EXAMPLES: Place = {
  topic: undefined,
  kind: undefined,
  dimension: undefined,
  value: undefined,
  q: undefined,
  example: undefined,
};

export function go(place: Place): void {
  location.hash = linkTo(place);
}

/** For typing, where each letter must not become a step of the history. */
export function replacePlace(place: Place): void {
  history.replaceState(null, "", linkTo(place));
  dispatchEvent(new Event("hashchange"));
}

/** What the agent's traffic is counted in. */
export const nounOf = ({ unit }: View): string => (unit === "conversation" ? "conversation" : "request");

export const hasVersion = (place: Place, { version }: { version: string | null }): boolean =>
  place.version === undefined || place.version === (version ?? "");

export const hasEvaluator = (place: Place, { evaluator }: { evaluator: string }): boolean =>
  place.evaluator === undefined || place.evaluator === evaluator;

export const listScores = ({ measures }: Slice): Measure[] => measures.filter(({ source }) => source === "evaluator");
export const listChecks = ({ measures }: Slice): Measure[] => measures.filter(({ source }) => source === "check");
