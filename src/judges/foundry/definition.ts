// Builds Foundry's eval definition from an agent's evaluators.
import type { Agent } from "../../config/agent.ts";
import { INPUTS } from "../../config/built-in-evaluators.ts";
import type { EvaluatorOfType, EvaluatorSetting } from "../../config/evaluator-schema.ts";
import { evaluatorModel, findBuiltIn, findNeed, foundryName, toCriterionSetting } from "../../config/evaluators.ts";
import type { Mode } from "../../model/results.ts";
import { isRecord } from "../../util/collections.ts";
import { rubricPrompt } from "../rubric.ts";
import type { TextColumn } from "./inline-row.ts";
import type { RunInput } from "./run-inputs.ts";

/** Microsoft's pages and samples disagree on the name of the judge's parameter. */
export const JUDGE_PARAMETERS = ["model", "deployment_name"] as const;
export type JudgeParameter = (typeof JUDGE_PARAMETERS)[number];

export interface Definition {
  data_source_config: Record<string, unknown>;
  testing_criteria: Record<string, unknown>[];
}

/** Foundry's name for a built-in evaluator, which a raw criterion may name too. Empty for any other. */
export function builtInName(setting: EvaluatorSetting): string {
  if (!findBuiltIn(setting)) return "";
  return setting.type === "raw"
    ? String(setting.criterion.evaluator_name)
    : foundryName(setting as EvaluatorOfType<"builtin">);
}

/** These evaluators take text. Given a list of messages, they would judge the way Python prints it. */
function mapToText(setting: EvaluatorSetting): Partial<Record<string, TextColumn>> {
  const name = builtInName(setting);
  if (name === "builtin.fluency" || name === "builtin.regex_match") return { response: "response_text" };
  if (name === "builtin.retrieval") return { query: "query_text", context: "retrieved_text" };
  if (findNeed(setting) === "expected")
    return { query: "query_text", response: "response_text", ground_truth: "ground_truth" };
  if (findBuiltIn(setting)?.kind !== "safety") return {};
  // An indirect attack comes in what a tool returned, and not in the request.
  return { query: name === "builtin.indirect_attack" ? "context_text" : "query_text", response: "response_text" };
}

/** The parts of a composite evaluator are one criterion. */
const listCriteria = (evaluators: EvaluatorSetting[]): EvaluatorSetting[] => [
  ...new Map(evaluators.map(toCriterionSetting).map((one) => [one.name, one])).values(),
];

/** The columns that inline rows need for these evaluators, beyond those that every row has. */
export function listTextColumns(evaluators: EvaluatorSetting[], hasContext = false): TextColumn[] {
  const mapped = listCriteria(evaluators).flatMap((setting) =>
    Object.values(mapToText(setting)).flatMap((column) => column ?? []),
  );
  return [...new Set<TextColumn>(hasContext ? [...mapped, "context"] : mapped)].sort();
}

const rowSchema = (textColumns: TextColumn[]) => ({
  type: "object",
  properties: {
    row_key: { type: "string" },
    ...Object.fromEntries(INPUTS.map((input) => [input, { type: "array" }])),
    ...Object.fromEntries(textColumns.map((column) => [column, { type: "string" }])),
  },
  required: ["row_key", ...INPUTS, ...textColumns],
});

const CONVERSATION_ROW = {
  type: "object",
  properties: { row_key: { type: "string" }, messages: { type: "array" }, tool_definitions: { type: "array" } },
  required: ["row_key", "messages", "tool_definitions"],
};

const dataSourceConfig = ({ sentAs, hasContext }: RunInput, evaluators: EvaluatorSetting[], unit: Agent["unit"]) =>
  sentAs === "inline"
    ? {
        type: "custom",
        item_schema: unit === "conversation" ? CONVERSATION_ROW : rowSchema(listTextColumns(evaluators, hasContext)),
        include_sample_schema: false,
      }
    : { type: "azure_ai_source", scenario: sentAs === "responses" ? "responses" : "traces" };

function dataMapping(inputs: readonly string[], setting: EvaluatorSetting, { sentAs, hasContext }: RunInput) {
  const columns = sentAs === "inline" ? mapToText(setting) : {};
  return Object.fromEntries(
    inputs
      .filter((input) => hasContext || input !== "context")
      .map((input) => [input, input === "item" ? "{{item}}" : `{{item.${columns[input] ?? input}}}`]),
  );
}

function evaluatorCriterion(
  setting: EvaluatorOfType<"builtin" | "registered">,
  judge: object,
  batch: RunInput,
  unit: Agent["unit"],
) {
  const { threshold, version } = setting;
  const parameters = { ...setting.parameters, ...judge, ...(threshold !== undefined && { threshold }) };
  const ofTurn = (setting.type === "registered" ? setting.inputs : undefined) ?? findBuiltIn(setting)?.inputs ?? INPUTS;
  const inputs =
    unit === "conversation" ? ["messages", ...ofTurn.filter((input) => input === "tool_definitions")] : ofTurn;
  return {
    type: "azure_ai_evaluator",
    evaluator_name: foundryName(setting),
    evaluator_version: version,
    initialization_parameters: Object.keys(parameters).length > 0 ? parameters : undefined,
    // The service maps stored responses itself.
    data_mapping: batch.sentAs === "responses" ? undefined : dataMapping(inputs, setting, batch),
  };
}

/** The row of a stored response keeps the agent's output under other names. */
const IN_STORED_RESPONSES = new Map([
  ["response", "sample.output_text"],
  ["tool_calls", "sample.output_items"],
]);

const PLACEHOLDER = /\{\{\s*item\.(\w+)\s*\}\}/g;
const CONVERSATION = "Conversation so far:\n{{item.query}}\n\nThe agent's response:\n{{item.response}}";

/** A prompt with placeholders is the whole request; one without is followed by the conversation. */
function promptMessages(prompt: string, sentAs: Mode) {
  const message = (role: string, template: string) => ({
    role,
    content: template.replace(PLACEHOLDER, (_, input: string) => {
      const renamed = sentAs === "responses" ? IN_STORED_RESPONSES.get(input) : undefined;
      return `{{${renamed ?? `item.${input}`}}}`;
    }),
  });
  return prompt.match(PLACEHOLDER)
    ? [message("user", prompt)]
    : [message("developer", prompt), message("user", CONVERSATION)];
}

/** As given, except that a built-in gets the mappings without which Foundry would refuse our rows. */
function rawCriterion(setting: EvaluatorOfType<"raw">, batch: RunInput) {
  const { sentAs } = batch;
  const { criterion } = setting;
  const inputs = findBuiltIn(setting)?.inputs;
  if (!inputs || sentAs === "responses") return criterion;
  const own = isRecord(criterion.data_mapping) ? criterion.data_mapping : undefined;
  return own && sentAs !== "inline"
    ? criterion
    : { ...criterion, data_mapping: { ...dataMapping(inputs, setting, batch), ...own } };
}

function buildCriterion(setting: EvaluatorSetting, agent: Agent, batch: RunInput, judgeParameter: JudgeParameter) {
  const { sentAs } = batch;
  const model = evaluatorModel(setting, agent);
  switch (setting.type) {
    case "rubric": {
      // Foundry would read braces in the user's criteria or examples as a placeholder.
      const input = promptMessages(rubricPrompt(setting).replaceAll(/\{(?=\{)/g, "{ "), sentAs);
      return {
        type: "label_model",
        model,
        input,
        labels: ["pass", "fail", "not_applicable"],
        passing_labels: ["pass"],
      };
    }
    case "label_model": {
      const { type, prompt, labels, passingLabels } = setting;
      return { type, model, input: promptMessages(prompt, sentAs), labels, passing_labels: passingLabels };
    }
    case "score_model": {
      const { type, prompt, range, threshold } = setting;
      return { type, model, input: promptMessages(prompt, sentAs), range, pass_threshold: threshold };
    }
    case "raw":
      return rawCriterion(setting, batch);
    default:
      return evaluatorCriterion(setting, model ? { [judgeParameter]: model } : {}, batch, agent.unit);
  }
}

export const runEvaluators = (agent: Agent, batch: RunInput): EvaluatorSetting[] =>
  agent.evaluators.filter(({ name }) => batch.evaluators.includes(name));

/** The eval that a batch's run belongs to. It depends on no row, so later windows reuse it. */
export const buildDefinition = (agent: Agent, batch: RunInput, judgeParameter: JudgeParameter): Definition => ({
  data_source_config: dataSourceConfig(batch, runEvaluators(agent, batch), agent.unit),
  testing_criteria: listCriteria(runEvaluators(agent, batch)).map((setting) => ({
    ...buildCriterion(setting, agent, batch, judgeParameter),
    name: setting.name,
  })),
});
