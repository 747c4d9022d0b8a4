// What follows from an agent's evaluators: their judge, their model and their series.
import { groupBy, isRecord } from "../util/collections.ts";
import { digest } from "../util/digest.ts";
import type { Agent } from "./agent.ts";
import {
  BUILT_IN_PREFIX,
  BUILT_INS,
  type BuiltIn,
  CONVERSATION_BUILT_INS,
  withoutPrefix,
} from "./built-in-evaluators.ts";
import { type EvaluatorOfType, type EvaluatorSetting, type JudgeName, JUDGES } from "./evaluator-schema.ts";
import { judgeSamples, samplingProblems } from "./modes.ts";

export const isBuiltIn = (setting: EvaluatorSetting): setting is EvaluatorOfType<"builtin"> =>
  (setting.type ?? "builtin") === "builtin";

const isPrompted = (setting: EvaluatorSetting): setting is EvaluatorOfType<"rubric" | "label_model" | "score_model"> =>
  setting.type === "rubric" || setting.type === "label_model" || setting.type === "score_model";

/** Part of the series of every evaluator that the chat judge runs. Raise it with any change to what its prompts say. */
export const CHAT_PROMPT_VERSION = 2;
/** The same for a rubric that Foundry runs. */
const RUBRIC_PROMPT_VERSION = 1;

/** The judge that an evaluator is meant for, whether or not its endpoint is set. */
export const chosenJudge = (setting: EvaluatorSetting, agent: Agent): JudgeName =>
  setting.judge ?? agent.judge ?? (agent.judgeUrl && !agent.projectEndpoint ? "chat" : "foundry");

/** The agent's keys that hold each judge's endpoint and default model. */
const JUDGE_KEYS = {
  foundry: { endpoint: "projectEndpoint", model: "judgeModel" },
  chat: { endpoint: "judgeUrl", model: "chatModel" },
} as const satisfies Record<JudgeName, Record<"endpoint" | "model", keyof Agent>>;

export const judgeEndpoint = (judge: JudgeName, agent: Agent): string | undefined => agent[JUDGE_KEYS[judge].endpoint];

/** The agent's evaluators, under the judge that runs each. Empty where no judge is configured. */
export function evaluatorsByJudge(agent: Agent): Map<JudgeName, EvaluatorSetting[]> {
  const groups = groupBy(agent.evaluators, (setting) => chosenJudge(setting, agent));
  return new Map([...groups].filter(([judge]) => judgeEndpoint(judge, agent) !== undefined));
}

export const hasJudge = (agent: Agent): boolean => evaluatorsByJudge(agent).size > 0;

/** The name by which Foundry knows a built-in or registered evaluator. */
export function foundryName(setting: EvaluatorOfType<"builtin" | "registered">): string {
  const name = setting.evaluator ?? setting.name;
  return isBuiltIn(setting) ? BUILT_IN_PREFIX + withoutPrefix(name) : name;
}

/** The catalogue's entry, also for a raw criterion that names a built-in. */
export function findBuiltIn(setting: EvaluatorSetting): BuiltIn | undefined {
  if (isPrompted(setting)) return undefined;
  const name = setting.type === "raw" ? setting.criterion.evaluator_name : foundryName(setting);
  return typeof name === "string" && name.startsWith(BUILT_IN_PREFIX) ? BUILT_INS.get(withoutPrefix(name)) : undefined;
}

/** Turns an evaluator that gives several scores into one setting for each. Under another name, that name is their prefix. */
export function splitComposite(setting: EvaluatorSetting): EvaluatorSetting[] {
  const parts = findBuiltIn(setting)?.parts;
  if (!parts || !isBuiltIn(setting)) return [setting];
  const partOf = { name: setting.name, evaluator: withoutPrefix(foundryName(setting)) };
  const prefix = partOf.name === partOf.evaluator ? "" : `${partOf.name}_`;
  return parts.map((part) => ({ ...setting, name: prefix + part, evaluator: part, partOf }));
}

/** What Foundry is asked to run for this setting: the composite of which it is a part, or else itself. */
export const toCriterionSetting = (setting: EvaluatorSetting): EvaluatorSetting =>
  isBuiltIn(setting) ? { ...setting, ...setting.partOf } : setting;

/** What a pick must have for the evaluator to judge it. A raw criterion may map its inputs to anything. */
export function findNeed(setting: EvaluatorSetting): BuiltIn["needs"] {
  if (setting.type === "raw") return undefined;
  const readsContext =
    "prompt" in setting
      ? /\{\{\s*item\.context\s*\}\}/.test(setting.prompt)
      : setting.type === "registered" && setting.inputs?.includes("context");
  return readsContext ? "context" : findBuiltIn(setting)?.needs;
}

/** Raw and registered evaluators have parameters of their own, so the agent's judge is never forced on them. */
const needsJudge = (setting: EvaluatorSetting): boolean =>
  isBuiltIn(setting) ? findBuiltIn(setting)?.usesJudge === true : isPrompted(setting);

export function evaluatorModel(setting: EvaluatorSetting, agent: Agent): string | undefined {
  if (setting.type === "raw") return undefined;
  const judge = chosenJudge(setting, agent);
  return (
    setting.judgeModel ?? (judge !== "foundry" || needsJudge(setting) ? agent[JUDGE_KEYS[judge].model] : undefined)
  );
}

/** Stored results are keyed by the digest of this, so what goes into it must never change for an existing setting. */
export function defineSeries(setting: EvaluatorSetting, agent: Agent) {
  const judgeModel = evaluatorModel(setting, agent);
  // Foundry is left unnamed, as it was when its series were first stored.
  const judge = JUDGES.find((name) => name !== "foundry" && name === chosenJudge(setting, agent));
  const promptVersion = judge ? CHAT_PROMPT_VERSION : setting.type === "rubric" ? RUBRIC_PROMPT_VERSION : undefined;
  const unit = agent.unit === "conversation" ? agent.unit : undefined;
  if (!isBuiltIn(setting)) return { ...setting, judgeModel, judge, promptVersion, unit };
  const { name, version, parameters = {}, threshold = findBuiltIn(setting)?.scale?.threshold } = setting;
  const partOf = judge ? undefined : setting.partOf?.evaluator;
  const own = { name, evaluator: foundryName(setting), partOf, version, threshold, parameters };
  return { ...own, judgeModel, judge, promptVersion, unit };
}

export const seriesId = (setting: EvaluatorSetting, agent: Agent): string => digest(defineSeries(setting, agent), 12);

export interface EvaluatorDescription {
  name: string;
  series: string;
  safety: boolean;
  /** The trace ids of a rubric's examples. Labels of these picks do not grade it. */
  examples?: string[];
}

/** An example that is text may be a line of an export, pasted whole. */
function findExampleIds(example: unknown): string[] {
  if (isRecord(example)) return [example.id, example.traceId].filter((id) => typeof id === "string");
  return [...String(example).matchAll(/\b[\da-f]{32}\b(#[\w%]+)?/g)].map(([id]) => id);
}

export const describeEvaluators = (agent: Agent): EvaluatorDescription[] =>
  agent.evaluators.map((setting) => ({
    name: setting.name,
    series: seriesId(setting, agent),
    safety: findBuiltIn(setting)?.kind === "safety",
    ...(setting.type === "rubric" && { examples: setting.examples.flatMap(findExampleIds) }),
  }));

function* evaluatorProblems(agent: Agent): Generator<string> {
  if (agent.evaluators.length === 0) yield "evaluators is empty; it must list at least one evaluator.";
  for (const [name, settings] of groupBy(agent.evaluators, (setting) => setting.name)) {
    if (settings.length > 1) {
      const whole = settings.map(toCriterionSetting).find((one) => one.name !== name);
      yield (
        `evaluators has ${name} more than once${whole ? `, as it is a part of ${whole.name}` : ""}; each name is allowed once. ` +
        `To run one evaluator twice, rename one: { "name": "${name}_2", "evaluator": "${name}" }.`
      );
    }
  }
  const onFoundry = evaluatorsByJudge(agent).get("foundry") ?? [];
  if (onFoundry.length > 0 && agent.maxTokensPerDay !== undefined) {
    yield `maxTokensPerDay cannot hold for ${agent.name}: Foundry reports tokens only after a run. Use maxTracesPerDay, or the chat judge.`;
  }
  for (const { name } of onFoundry.filter((setting) => findBuiltIn(setting)?.retiredByFoundry)) {
    yield `Foundry has retired the evaluator behind ${name}. Give it "judge": "chat", or use task_completion or relevance.`;
  }
  for (const { name } of onFoundry.filter((setting) => judgeSamples(agent.mode) && findNeed(setting) === "context")) {
    yield `${name} needs the retrieved context, which Foundry does not read in mode ${agent.mode}. Leave mode out.`;
  }
  for (const { name } of onFoundry.filter((setting) => judgeSamples(agent.mode) && findNeed(setting) === "expected")) {
    yield `${name} needs a dataset's expected answers, which Foundry does not read in mode ${agent.mode}. Leave mode out.`;
  }
  const unjudged = onFoundry.filter((setting) => needsJudge(setting) && !evaluatorModel(setting, agent));
  if (unjudged.length > 0) {
    yield (
      "AZURE_AI_MODEL_DEPLOYMENT_NAME (or judgeModel) is not set; it must name the model deployment that judges " +
      `${unjudged.map(({ name }) => name).join(", ")}.`
    );
  }
}

function* chatProblems(agent: Agent): Generator<string> {
  const settings = agent.evaluators.filter((setting) => chosenJudge(setting, agent) === "chat");
  if (settings.length === 0) return;
  if (judgeSamples(agent.mode) || (agent.mode === "responses" && settings.length === agent.evaluators.length)) {
    yield `mode is "${agent.mode}", which needs Foundry. With the chat judge, leave it out.`;
  }
  if (agent.judgeUrl && settings.some((setting) => setting.type !== "raw" && !evaluatorModel(setting, agent))) {
    yield "SPOTCHECK_JUDGE_MODEL is not set; it must name the model at SPOTCHECK_JUDGE_URL that judges.";
  }
  for (const setting of settings) {
    if (isPrompted(setting)) continue;
    if (!isBuiltIn(setting) || findBuiltIn(setting)?.requiredParameter) {
      yield `${setting.name} runs only on Foundry. Give it "judge": "foundry", or use a rubric or a check in its place.`;
      continue;
    }
    for (const key of (["threshold", "version", "parameters"] as const).filter((one) => setting[one] !== undefined)) {
      yield `${setting.name} has "${key}", which is Foundry's: the chat judge answers pass or fail. Leave it out, or use score_model.`;
    }
  }
}

function* conversationProblems(agent: Agent): Generator<string> {
  if (agent.unit !== "conversation") return;
  if (agent.mode !== "inline") {
    yield `mode is "${agent.mode}"; with unit "conversation" it must be inline or left out, as Spotcheck joins the turns itself.`;
  }
  for (const setting of evaluatorsByJudge(agent).get("foundry") ?? []) {
    const asked = toCriterionSetting(setting);
    if (isBuiltIn(asked) && CONVERSATION_BUILT_INS.includes(withoutPrefix(foundryName(asked)))) continue;
    yield (
      `Foundry cannot run ${setting.name} on a whole conversation. With unit "conversation" it allows ` +
      `${CONVERSATION_BUILT_INS.join(", ")}. Rubrics, prompts and the other built-ins need "judge": "chat".`
    );
  }
}

/** What a judge would refuse or could not honour, found before any call. */
export const judgingProblems = (agent: Agent): string[] => [
  ...evaluatorProblems(agent),
  ...chatProblems(agent),
  ...conversationProblems(agent),
  ...(agent.feedbackShare > 0 && !agent.readFeedback ? ["feedbackShare must be 0 while readFeedback is false."] : []),
  ...(judgeSamples(agent.mode) ? samplingProblems(agent) : []),
];

/**
 * The agent with one judge's endpoint and model as `current` sets them. Once that judge has `committed`, its model must
 * stay, as it is part of the series, and so must a Foundry project, which holds the runs.
 */
export function withJudgeSettings(agent: Agent, current: Agent, judge: JudgeName, committed: boolean): Agent {
  const { endpoint, model } = JUDGE_KEYS[judge];
  if (!current[endpoint] || (committed && judge === "foundry")) return agent;
  const reached = { ...agent, [endpoint]: current[endpoint], serviceTier: current.serviceTier };
  if (committed) return reached;
  const evaluators = agent.evaluators.map((setting) => {
    const now = current.evaluators.find(({ name }) => name === setting.name);
    return now && "judgeModel" in setting && "judgeModel" in now && chosenJudge(setting, agent) === judge
      ? { ...setting, judgeModel: now.judgeModel }
      : setting;
  });
  return { ...reached, evaluators, [model]: current[model] ?? agent[model] };
}
