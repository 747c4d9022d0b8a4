// Finds the name of an adhoc run. A run that is found is not paid for again, so it must be found after a change to any
// setting that cannot affect it, and after a release that adds a setting.
import * as z from "zod";
import { prepareChecks } from "../checks/checker.ts";
import { type Agent, DEFAULTS } from "../config/agent.ts";
import { chosenJudge, evaluatorsByJudge } from "../config/evaluators.ts";
import { judgeSamples } from "../config/modes.ts";
import { defineDocument } from "../model/document.ts";
import { readDocument, updateDocument } from "../storage/documents.ts";
import { keySegment, type Store } from "../storage/store.ts";
import { digest } from "../util/digest.ts";

export interface AdhocInput {
  /** The digest of the trace files, if they are read instead of Application Insights. */
  files: string | undefined;
  /** The picks are given, by a list of ids or by a stored run, so nothing is sampled. */
  listed: boolean;
  /** The window, or what identifies the given picks. */
  scope: unknown;
}

type Rule = (agent: Agent, input: AdhocInput) => boolean;
const always: Rule = () => true;
const never: Rule = () => false;
const withPool: Rule = ({ mode }, { listed }) => !listed && !judgeSamples(mode);
const unlessChatOnly: Rule = (agent) => evaluatorsByJudge(agent).has("foundry") || !agent.judgeUrl;

/**
 * When each setting can change what a run picks, judges or stores. A new setting does not compile until it is listed
 * here. Whatever its rule, it changes no name while it has its default.
 */
const AFFECTS_RESULT: Record<keyof Agent, Rule> = {
  name: always,
  match: always,
  mode: always,
  unit: always,
  idleMinutes: ({ unit }) => unit === "conversation",
  seed: always,
  evaluators: always,
  checks: always,
  harmlessErrors: always,
  outputTools: always,
  returnDirectTools: always,
  dimensions: always,
  prices: always,
  storeContent: always,
  redact: always,
  judgeUrl: always,
  chatModel: always,
  projectEndpoint: unlessChatOnly,
  judgeModel: unlessChatOnly,
  maxTraces: (_, { listed }) => !listed,
  randomShare: withPool,
  feedbackShare: withPool,
  readFeedback: withPool,
  feedbackNames: withPool,
  maxPool: withPool,
  // The window of a file holds all its spans, so the horizon adds none.
  horizonHours: ({ mode }, { files, listed }) => listed || (files === undefined && !judgeSamples(mode)),
  appInsightsResourceId: (_, { files }) => files === undefined,
  traceSourceType: ({ mode }) => mode === "smart-filter",
  // These two only choose the window, which is part of the input.
  lookbackHours: never,
  settleMinutes: never,
  // An adhoc run reads no risk model.
  stratify: never,
  // Each evaluator enters the name with the judge that it ends up with.
  judge: never,
  judgeConcurrency: never,
  maxTokensPerDay: never,
  maxTracesPerDay: never,
  rowsPerRun: never,
  runDeadlineHours: never,
  floor: never,
};

/** Release 0.1.0 put these keys into every name, whatever their values. Stored names depend on this list as it is. */
const RELEASED_KEYS = new Set(
  (
    "name match mode lookbackHours settleMinutes horizonHours maxTraces randomShare maxPool seed evaluators " +
    "projectEndpoint appInsightsResourceId judgeModel storeContent traceSourceType"
  ).split(" "),
);

function buildName(agent: Agent, input: AdhocInput, counts: (key: keyof Agent) => boolean): string {
  const defaults: Partial<Agent> = DEFAULTS;
  const evaluators = agent.evaluators.map((one) => ({
    ...one,
    judge: chosenJudge(one, agent) === "chat" ? "chat" : undefined,
  }));
  // A check counts by its series, which also changes with the content of a module.
  const checks = prepareChecks(agent)?.map(({ name, series }) => [name, series]);
  const settings = (Object.keys(AFFECTS_RESULT) as (keyof Agent)[]).flatMap((key) => {
    const value = counts(key) ? { ...agent, evaluators, checks }[key] : defaults[key];
    // Stored names hold the default that this setting had when they were made.
    if (key === "traceSourceType" && value === defaults[key]) return [[key, "azure_ai_trace_data_source_preview"]];
    return RELEASED_KEYS.has(key) || digest([value]) !== digest([defaults[key]]) ? [[key, value]] : [];
  });
  return `adhoc-${digest([Object.fromEntries(settings), [input.files, input.scope]])}`;
}

/** Depends on nothing but what can change the run's result. */
export const nameByResult = (agent: Agent, input: AdhocInput): string =>
  buildName(agent, input, (key) => AFFECTS_RESULT[key](agent, input));

/** The name that a new run gets, which is the one that release 0.1.0 gave it. */
export const nameAdhocRun = (agent: Agent, input: AdhocInput): string =>
  buildName(agent, input, (key) => RELEASED_KEYS.has(key) || AFFECTS_RESULT[key](agent, input));

const aliasDocument = defineDocument(z.object({ format: z.literal(1), run: z.string() }));

/** The two names differ where a setting without effect is set. An alias then leads from the first to the run. */
export async function findAdhocName(
  state: Store,
  agent: Agent,
  input: AdhocInput,
  wasBegun: (run: string) => Promise<boolean>,
): Promise<string> {
  const [own, byResult] = [nameAdhocRun(agent, input), nameByResult(agent, input)];
  const key = `aliases/${keySegment(agent.name)}/${byResult}.json`;
  const hasOwn = await wasBegun(own);
  if (!hasOwn && own !== byResult && (await wasBegun(byResult))) return byResult;
  const alias =
    own === byResult
      ? (await readDocument(state, key, aliasDocument))?.value
      : await updateDocument(state, key, aliasDocument, (stored) =>
          stored ? undefined : ({ format: 1, run: own } as const),
        );
  return hasOwn ? own : (alias?.run ?? own);
}
