import { z } from "zod";
import { BUILT_INS } from "./evaluators.ts";

/** Thrown by a route to answer with an error. */
export class Refusal extends Error {
  constructor(status, error) {
    super(error.message);
    Object.assign(this, { status, error });
  }
}

export const validationError = (code, target, message) => ({
  code: "EvalValidationFailed",
  message: "The evaluation is not valid.",
  details: [{ code, target, message }],
});
const invalid = (code, target, message) => new Refusal(400, validationError(code, target, message));

export function checked(schema, value) {
  const parsed = schema.safeParse(value);
  if (parsed.success) return value;
  throw new Refusal(400, { code: "UserError", message: z.prettifyError(parsed.error) });
}

const text = z.string().min(1);
const object = z.record(z.string(), z.unknown());
const typed = (type, shape) => z.strictObject({ type: z.literal(type), ...shape });
const pairs = z
  .record(z.string().max(64), z.string().max(512))
  .refine((record) => Object.keys(record).length < 16)
  .optional();

const grader = { name: text, model: text, input: z.array(z.strictObject({ role: text, content: text })).min(1) };
const comparison = { name: text, input: text, reference: text };

export const evalSchema = z.strictObject({
  name: text,
  metadata: pairs,
  data_source_config: z.discriminatedUnion("type", [
    typed("azure_ai_source", { scenario: z.enum(["traces", "responses"]) }),
    typed("custom", { item_schema: object, include_sample_schema: z.boolean().optional() }),
  ]),
  testing_criteria: z.array(
    z.discriminatedUnion("type", [
      typed("azure_ai_evaluator", {
        name: text,
        evaluator_name: text,
        evaluator_version: text.optional(),
        initialization_parameters: object.optional(),
        data_mapping: z.record(z.string(), z.string().regex(/^\{\{(item|sample)(\.\w+)?\}\}$/)).optional(),
      }),
      typed("label_model", { ...grader, labels: z.array(text), passing_labels: z.array(text) }),
      typed("score_model", { ...grader, range: z.array(z.number()).length(2), pass_threshold: z.number() }),
      typed("string_check", { ...comparison, operation: z.enum(["eq", "ne", "like", "ilike"]) }),
      typed("text_similarity", { ...comparison, evaluation_metric: text, pass_threshold: z.number() }),
    ]),
  ),
});

const toolCall = typed("tool_call", { tool_call_id: text, name: text, arguments: object });
const content = z.union([z.string(), z.array(z.union([typed("text", { text: z.string() }), toolCall]))]);
const message = z.union([
  z.strictObject({ role: z.enum(["system", "user", "assistant"]), content }),
  z.strictObject({
    role: z.literal("tool"),
    tool_call_id: text,
    content: z.array(typed("tool_result", { tool_result: z.json() })),
  }),
]);
const messages = z.union([z.string(), z.array(message)]).optional();
const inlineItem = z
  .looseObject({
    messages: z.array(message).optional(),
    query: messages,
    response: messages,
    tool_calls: z.array(toolCall).optional(),
    tool_definitions: z.array(z.strictObject({ name: text, description: z.string(), parameters: object })).optional(),
  })
  .refine((item) => Buffer.byteLength(JSON.stringify(item)) <= 2 * 1024 * 1024, "A row may have 2 MB")
  .refine((item) => !Object.keys(item).some((key) => /^((trace|span|response|conversation)_id$|agent_)/.test(key)));
const fileContent = (item) => typed("file_content", { content: z.array(z.strictObject({ item })).min(1).max(100_000) });

const agent = { agent_id: text.optional(), agent_name: text.optional() };
const agentFilter = typed("agent_filter", {
  ...agent,
  agent_version: text.optional(),
  start_time: z.int(),
  end_time: z.int(),
  max_traces: z.int().min(1).max(1000),
  filter_strategy: z.enum(["random_sampling", "smart_filtering"]).optional(),
})
  .refine((source) => source.agent_id ?? source.agent_name, "An agent is required")
  .refine((source) => source.end_time - source.start_time >= 900, "The window must be at least 900 s")
  .refine((source) => source.filter_strategy !== "smart_filtering" || source.max_traces >= 15, "15 to 1000 traces");

export const runSchemaFor = (traceSourceType) =>
  z.strictObject({
    name: text,
    metadata: pairs,
    evaluation_level: z.enum(["turn", "conversation"]).optional(),
    data_source: z.discriminatedUnion("type", [
      typed("azure_ai_traces", {
        ...agent,
        trace_ids: z.array(text).min(1).optional(),
        lookback_hours: z.int().min(1).max(168).optional(),
        max_traces: z.int().min(1).optional(),
        end_time: z.int().optional(),
      }).refine((source) => source.trace_ids ?? source.agent_id ?? source.agent_name, "Ids or an agent are required"),
      typed(traceSourceType, { trace_source: agentFilter }),
      typed("azure_ai_responses", {
        item_generation_params: typed("response_retrieval", {
          data_mapping: z.strictObject({ response_id: z.string().regex(/^\{\{item\.\w+\}\}$/) }),
          source: fileContent(object),
        }),
      }),
      typed("jsonl", { source: fileContent(inlineItem) }),
    ]),
  });

export const pageQuerySchema = z.strictObject({
  after: text.optional(),
  limit: z.coerce.number().int().min(1).max(100).optional(),
  order: z.enum(["asc", "desc"]).optional(),
});

const CONVERSATION_LEVEL =
  /^builtin\.(customer_satisfaction|task_completion|coherence|groundedness|output_quality|tool_use_quality)$/;

function checkCriterion({ name, evaluator_name, initialization_parameters: given = {}, data_mapping }, scenario) {
  const builtIn = BUILT_INS.get(evaluator_name);
  if (!builtIn) throw invalid("ResourceNotFound", name, `Evaluator ${evaluator_name} was not found.`);
  const allowed = ["model", "deployment_name", builtIn.takesThreshold && "threshold", builtIn.parameter];
  const unknown = Object.keys(given).find((key) => !allowed.includes(key));
  if (unknown) throw invalid("InvalidParameter", name, `${evaluator_name} takes no parameter ${unknown}.`);
  if (builtIn.judge && "model" in given === "deployment_name" in given) {
    throw invalid("InvalidParameter", name, `${evaluator_name} needs exactly one judge.`);
  }
  if (scenario === "responses" && data_mapping) throw invalid("InvalidDataMapping", name, "Responses map themselves.");
  const required = CONVERSATION_LEVEL.test(evaluator_name) && data_mapping?.messages ? [] : builtIn.required;
  const unmapped = required.find((column) => !data_mapping?.[column]);
  if (scenario !== "responses" && unmapped) throw invalid("MissingRequiredDataMapping", name, `Map ${unmapped}.`);
}

export function checkCriteria({ testing_criteria, data_source_config }, registered) {
  for (const criterion of testing_criteria) {
    if (criterion.type !== "azure_ai_evaluator" || registered.includes(criterion.evaluator_name)) continue;
    checkCriterion(criterion, data_source_config.scenario);
  }
}

export function checkRunFitsEval(
  { data_source: source, evaluation_level },
  { data_source_config: config, testing_criteria },
) {
  for (const { name, evaluator_name, data_mapping } of testing_criteria) {
    const isWhole = CONVERSATION_LEVEL.test(evaluator_name) && data_mapping?.messages === "{{item.messages}}";
    if (isWhole !== (evaluation_level === "conversation"))
      throw invalid("InvalidEvaluationLevel", name, "The evaluator does not fit the level.");
  }
  const scenario = { jsonl: undefined, azure_ai_responses: "responses" };
  if (config.scenario !== (source.type in scenario ? scenario[source.type] : "traces")) {
    throw invalid("InvalidDataSource", "data_source", "The data source does not fit the eval.");
  }
  if (source.type !== "jsonl") return;
  const items = source.source.content.map(({ item }) => item);
  const absent = config.item_schema.required?.find((column) => items.some((item) => !(column in item)));
  if (absent) throw invalid("InvalidDataSource", "data_source", `A row lacks ${absent}.`);
  for (const { name, evaluator_name, data_mapping = {} } of testing_criteria) {
    const { required = [], optional = [] } = BUILT_INS.get(evaluator_name) ?? {};
    // A mapping to a column that the schema does not declare is dropped.
    const isMapped = (column) => data_mapping[column] && column in (config.item_schema.properties ?? {});
    const unmapped = [...required, ...optional].find((c) => !isMapped(c) && items.some((item) => c in item));
    if (unmapped) throw invalid("MissingRequiredDataMapping", name, `Map ${unmapped}.`);
  }
}

/** The error for an eval that names its judge as `model`, from a service that insists on the other name. */
export function missingDeploymentName({ testing_criteria }) {
  const criterion = testing_criteria.find((each) => each.initialization_parameters?.model);
  return criterion && validationError("MissingParameter", criterion.name, "'deployment_name' is required.");
}
