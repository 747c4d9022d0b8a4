// Gets the picks that the place asks for: from all that are stored if the page is served, and else from its examples.
import { isoTime } from "../../util/time.ts";
import { isCrash, measureBroken } from "../health.ts";
import { type Example, exampleKey, findWorstMistake, isInSlice, type PickList, type PickRow } from "../model.ts";
import { createMatcher, foldText } from "../search.ts";
import { listExamples } from "./pick.tsx";
import {
  getTally,
  hasVersion,
  listChecks,
  listConditions,
  listScores,
  type Place,
  scopeOf,
  type View,
} from "./place.ts";
import { type Loaded, session, useServer } from "./source.ts";

export const PAGE_SIZE = 10;

/** In a file, an issue has only the examples that were chosen for it. A server finds all of its picks. */
const listIssueIds = ({ findings }: View, { issue }: Place): string[] | undefined =>
  session || issue === undefined ? undefined : (findings?.issues.find(({ id }) => id === issue)?.examples ?? []);

/** The period of the list, with the days that the reader has chosen in place of the page's own. */
function choosePeriod(view: View, place: Place): Pick<Place, "from" | "to"> {
  if ("run" in view) return {};
  if ((place.from ?? place.to) !== undefined) return { from: place.from, to: place.to };
  const span = place.range === "day" ? view.past?.day : getTally(view);
  return span ? { from: isoTime(span.from), to: isoTime(span.to) } : {};
}

/** The filters, under the names that both the server and `spotcheck export` take. */
export function toFilters(view: View, place: Place) {
  const tally = getTally(view);
  const [scores, checks] = tally ? [listScores(tally), listChecks(tally)] : [[], []];
  const id = listIssueIds(view, place);
  // With no judge few picks fail, so the whole sample is shown.
  const outcome =
    place.outcome ?? (scores.length > 0 || (place.evaluator ?? place.issue) !== undefined ? "failed" : "any");
  const names = place.evaluator === undefined ? [...scores, ...checks].map(({ name }) => name) : [place.evaluator];
  return {
    ...choosePeriod(view, place),
    ...(outcome !== "any" && { outcome, evaluator: names }),
    where: listConditions(place),
    q: place.q,
    id,
  };
}
type Filters = ReturnType<typeof toFilters>;

const listWords = ({
  id,
  key = id,
  traceIds,
  request,
  steps,
  verdicts,
  mistakes,
  failed,
  dimensions = {},
}: Example): string =>
  [
    key,
    traceIds,
    request,
    failed,
    steps.map(({ kind, tool = "", text }) => (kind === "system" ? [] : [tool, text])),
    verdicts.map(({ reason }) => reason),
    mistakes?.map(({ what }) => what),
    Object.values(dimensions),
  ]
    .flat(2)
    .join(" ");

function searchExamples(view: View, place: Place, filters: Filters, offset: number): PickList {
  const { id: ids, outcome, evaluator: names, q, from = "", to = "" } = filters;
  const isNamed = (name: string) => names?.includes(name) ?? true;
  const hasOutcome = ({ failed, verdicts }: Example): boolean =>
    failed.some(isNamed) ? outcome === "failed" : verdicts.some((one) => isNamed(one.name) && one.outcome === outcome);
  const [all, matches] = [listExamples(view), createMatcher(q)];
  const isInPeriod = ({ at }: Example) => !(at < Date.parse(from) || at >= Date.parse(to));
  const found = (ids?.flatMap((id) => all.find((one) => exampleKey(one) === id) ?? []) ?? all).filter(
    (example) =>
      hasVersion(place, example) &&
      (outcome === undefined || hasOutcome(example)) &&
      ((place.from ?? place.to ?? place.range) === undefined || isInPeriod(example)) &&
      (place.dimension === undefined || isInSlice(example, place.dimension, place.value ?? "")) &&
      (!q || matches(foldText(listWords(example)))),
  );
  function describeFailure(example: Example) {
    const reason = example.verdicts.find((one) => one.outcome === "failed" && isNamed(one.name))?.reason;
    const mistake = reason === undefined ? undefined : findWorstMistake(example);
    return { reason: mistake?.what ?? reason, quote: mistake?.quote };
  }
  const toRow = (example: Example): PickRow => ({
    traceId: example.id,
    key: exampleKey(example),
    run: example.run,
    startedAt: isoTime(example.at),
    failed: example.failed,
    userText: example.request || (example.steps.length > 0 ? "" : undefined),
    ...describeFailure(example),
  });
  const slices = all.flatMap(({ dimensions = {} }) =>
    Object.entries(dimensions).flatMap(([name, values]) => [values].flat().map((value) => `${name}=${value}`)),
  );
  return {
    total: found.length,
    picks: found.slice(offset, offset + PAGE_SIZE).map(toRow),
    crashed: {
      total: measureBroken(getTally(view)!, isCrash).traces,
      traceIds: Object.entries(view.brokenExamples).flatMap(([reason, some]) => (isCrash(reason) ? some! : [])),
    },
    slices: [...new Set(slices)].filter((one) => !one.startsWith("version=")).sort(),
    problems: [],
  };
}

export function usePicks(view: View, place: Place, filters: Filters, offset: number): Loaded<PickList> {
  const query = { ...scopeOf(view), ...filters, offset, limit: PAGE_SIZE };
  const served = useServer<PickList>(view.name, "picks", query);
  return session ? served : { data: searchExamples(view, place, filters, offset), isLoading: false };
}
