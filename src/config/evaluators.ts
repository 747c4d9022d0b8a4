// What follows from an agent's evaluators: their judge, their model and their series.
import { groupBy } from "../util/collections.ts";
import { digest } from "../util/digest.ts";
import type { Agent } from "./agent.ts";
import { BUILT_IN_PREFIX, BUILT_INS, type BuiltIn, withoutPrefix } from "./built-in-evaluators.ts";
import type { EvaluatorOfType, EvaluatorSetting } from "./evaluator-schema.ts";
import { judgeSamples, samplingProblems } from "./modes.ts";

const isBuiltIn = (setting: EvaluatorSetting): setting is EvaluatorOfType<"builtin"> =>
  (setting.type ?? "builtin") === "builtin";

/** The name by which Foundry knows a built-in or registered evaluator. */
export function foundryName(setting: EvaluatorOfType<"builtin" | "registered">): string {
  const name = setting.evaluator ?? setting.name;
  return isBuiltIn(setting) ? BUILT_IN_PREFIX + withoutPrefix(name) : name;
}

/** The catalogue's entry, also for a raw criterion that names a built-in. */
export function findBuiltIn(setting: EvaluatorSetting): BuiltIn | undefined {
  if (setting.type === "label_model" || setting.type === "score_model") return undefined;
  const name = setting.type === "raw" ? setting.criterion.evaluator_name : foundryName(setting);
  return typeof name === "string" && name.startsWith(BUILT_IN_PREFIX) ? BUILT_INS.get(withoutPrefix(name)) : undefined;
}

/** Raw and registered evaluators have parameters of their own, so the agent's judge is never forced on them. */
const needsJudge = (setting: EvaluatorSetting): boolean =>
  isBuiltIn(setting) ? findBuiltIn(setting)?.usesJudge === true : setting.type.endsWith("_model");

export function evaluatorModel(setting: EvaluatorSetting, agent: Agent): string | undefined {
  if (setting.type === "raw") return undefined;
  return setting.judgeModel ?? (needsJudge(setting) ? agent.judgeModel : undefined);
}

/** Stored results are keyed by this digest: what goes into it must never change for an existing setting. */
function seriesId(setting: EvaluatorSetting, agent: Agent): string {
  const judgeModel = evaluatorModel(setting, agent);
  if (!isBuiltIn(setting)) return digest({ ...setting, judgeModel }, 12);
  const { name, version, parameters = {}, threshold = findBuiltIn(setting)?.scale?.threshold } = setting;
  return digest({ name, evaluator: foundryName(setting), version, threshold, parameters, judgeModel }, 12);
}

export interface EvaluatorDescription {
  name: string;
  series: string;
  safety: boolean;
}

export const describeEvaluators = (agent: Agent): EvaluatorDescription[] =>
  agent.evaluators.map((setting) => ({
    name: setting.name,
    series: seriesId(setting, agent),
    safety: findBuiltIn(setting)?.kind === "safety",
  }));

function* evaluatorProblems(agent: Agent): Generator<string> {
  if (agent.evaluators.length === 0) yield "evaluators is empty; it must list at least one evaluator.";
  for (const [name, settings] of groupBy(agent.evaluators, (setting) => setting.name)) {
    if (settings.length > 1) {
      yield (
        `evaluators has ${name} more than once; each name is allowed once. ` +
        `To run one evaluator twice, rename one: { "name": "${name}_2", "evaluator": "${name}" }.`
      );
    }
  }
  const unjudged = agent.evaluators.filter((setting) => needsJudge(setting) && !evaluatorModel(setting, agent));
  if (agent.projectEndpoint && unjudged.length > 0) {
    yield (
      "AZURE_AI_MODEL_DEPLOYMENT_NAME (or judgeModel) is not set; it must name the model deployment that judges " +
      `${unjudged.map(({ name }) => name).join(", ")}.`
    );
  }
}

/** What Foundry would refuse or could not honour, found before any call. */
export const judgingProblems = (agent: Agent): string[] => [
  ...evaluatorProblems(agent),
  ...(judgeSamples(agent.mode) ? samplingProblems(agent) : []),
];

export type JudgeName = "foundry";

/** The agent's evaluators, under the judge that runs each. Empty where no judge is configured. */
export const evaluatorsByJudge = (agent: Agent): Map<JudgeName, EvaluatorSetting[]> =>
  new Map(agent.projectEndpoint === undefined ? [] : [["foundry", agent.evaluators]]);

export const hasJudge = (agent: Agent): boolean => evaluatorsByJudge(agent).size > 0;

/** The agent with the endpoints and models that `current` sets. Which judge runs which evaluator does not change. */
export const withJudgeSettings = (agent: Agent, current: Agent): Agent =>
  agent.projectEndpoint && current.projectEndpoint
    ? { ...agent, projectEndpoint: current.projectEndpoint, judgeModel: current.judgeModel ?? agent.judgeModel }
    : agent;
