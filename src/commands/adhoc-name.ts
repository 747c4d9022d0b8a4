// Finds the name of an adhoc run. A run that is found is not paid for again, so it must be found after a change to any
// setting that cannot affect it, and after a release that adds a setting.
import { prepareChecks } from "../checks/checker.ts";
import { type Agent, DEFAULTS } from "../config/agent.ts";
import { CHAT_PROMPT_VERSION, chosenJudge, evaluatorsByJudge } from "../config/evaluators.ts";
import { judgeSamples } from "../config/modes.ts";
import type { Plan } from "../pipeline/plan.ts";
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
  // Each evaluator enters the name with the judge that it ends up with.
  judge: never,
  judgeConcurrency: never,
  serviceTier: never,
  maxTokensPerDay: never,
  maxTracesPerDay: never,
  rowsPerRun: never,
  runDeadlineHours: never,
  floor: never,
  webhookSetting: never,
  issues: never,
};

/** No judge sees these, so runs that differ only in them can share their verdicts. */
const FREE_SETTINGS = ["checks", "dimensions", "prices"];

/** How the names of the runs that can share this one's verdicts begin. */
export const findSharedPrefix = (run: string): string => run.replace(/(?<=^adhoc-[\da-f]{16})[\da-f]+$/, "");

/** Depends on nothing but what can change the run's result. */
export function nameAdhocRun(agent: Agent, input: AdhocInput): string {
  const defaults: Partial<Agent> = DEFAULTS;
  const evaluators = agent.evaluators.map((one) => ({
    ...one,
    judge: chosenJudge(one, agent) === "chat" ? `chat ${CHAT_PROMPT_VERSION}` : undefined,
  }));
  // A check counts by its series, which also changes with the content of a module.
  const checks = prepareChecks(agent)?.map(({ name, series }) => [name, series]);
  const values = { ...agent, evaluators, checks };
  const settings = (Object.keys(AFFECTS_RESULT) as (keyof Agent)[])
    .filter((key) => AFFECTS_RESULT[key](agent, input) && digest([values[key]]) !== digest([defaults[key]]))
    .map((key) => [key, values[key]] as const);
  const free = settings.filter(([key]) => FREE_SETTINGS.includes(key));
  const paid = Object.fromEntries(settings.filter((one) => !free.includes(one)));
  return `adhoc-${digest([paid, [input.files, input.scope]])}${free.length > 0 ? digest(free, 8) : ""}`;
}

/**
 * The name under which a command goes on. `begun` are the open plans on its input. One that has its settings too is
 * resumed under the name that it has, which another release may have made in another way.
 */
export function chooseName(agent: Agent, name: (agent: Agent) => string, begun: Plan[]): string {
  const own = name(agent);
  const sameChecks = begun.filter((plan) => digest([plan.agent.checks]) === digest([agent.checks]));
  function hasSameSettings({ run, agent: planned }: Plan): boolean {
    // A plan does not say which of its values were defaults, and another release had another default split.
    const mayHaveOtherDefault = run !== name(planned) && agent.randomShare === DEFAULTS.randomShare;
    return name(mayHaveOtherDefault ? { ...planned, randomShare: agent.randomShare } : planned) === own;
  }
  return (begun.find(({ run }) => run === own) ?? sameChecks.find(hasSameSettings))?.run ?? own;
}
