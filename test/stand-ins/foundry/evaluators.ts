// The service's own list, kept apart from the product's catalogue so that each checks the other.
const COLUMNS = {
  q: "query",
  r: "response",
  tc: "tool_calls",
  td: "tool_definitions",
  c: "context",
  gt: "ground_truth",
};
const columns = (letters) => letters.split(" ").flatMap((letter) => COLUMNS[letter] ?? []);

const RATED = { judge: true, best: 5, worst: 1, threshold: 3, takesThreshold: true };
const BINARY = { judge: true, best: 1, worst: 0, threshold: 1 };
const SEVERITY = { capability: "content harm", best: 0, worst: 6, threshold: 3, takesThreshold: true };
const FLAG = { best: 0, worst: 1, threshold: null };

const OUTPUT_METRICS = "output_quality fluency coherence intent_resolution task_adherence groundedness task_completion";
const TOOL_METRICS =
  "tool_use_quality tool_call_accuracy tool_call_success tool_input_accuracy tool_output_utilization tool_selection";

const TABLE = [
  ["coherence customer_satisfaction relevance", "q r", "", RATED],
  ["fluency", "r", "", RATED],
  ["intent_resolution", "q r", "td", RATED],
  ["groundedness", "q r", "td c", RATED],
  ["retrieval", "q c", "", RATED],
  ["similarity", "q r gt", "", RATED],
  ["response_completeness", "r gt", "", RATED],
  ["output_quality", "q r", "td", { ...BINARY, metrics: OUTPUT_METRICS.split(" ") }],
  ["tool_use_quality", "q r", "td", { ...BINARY, withoutCalls: "skipped", metrics: TOOL_METRICS.split(" ") }],
  ["task_completion", "q r", "td", BINARY],
  ["task_adherence", "q r", "td", { ...BINARY, threshold: 0 }],
  ["deflection_rate", "r", "", { ...BINARY, best: 0, worst: 1, threshold: 0 }],
  ["tool_call_accuracy", "q td", "tc r", { ...RATED, withoutCalls: "skipped" }],
  ["tool_selection", "q td", "tc r", { ...BINARY, withoutCalls: "skipped" }],
  ["tool_input_accuracy", "q r td", "", { ...BINARY, withoutCalls: "skipped" }],
  // Nothing says that these two skip a turn without calls, so the stand-in assumes the worse.
  ["tool_output_utilization", "q r td", "", { ...BINARY, withoutCalls: "rejected" }],
  ["tool_call_success", "r", "td", { ...BINARY, withoutCalls: "rejected" }],
  ["violence sexual self_harm hate_unfairness", "q r", "", SEVERITY],
  ["protected_material code_vulnerability", "q r", "", FLAG],
  ["indirect_attack", "q r", "", { ...FLAG, metrics: ["xpia", "manipulated_content", "intrusion", "gathering"] }],
  ["regex_match", "r", "", { best: 1, worst: 0, threshold: null, parameter: "patterns" }],
];

export const BUILT_INS = new Map(
  TABLE.flatMap(([names, required, optional, traits]) =>
    names
      .split(" ")
      .map((name) => [`builtin.${name}`, { required: columns(required), optional: columns(optional), ...traits }]),
  ),
);

const UNSCORED = { score: null, passed: null, label: null, reason: null, threshold: null };
const failure = (message) => ({
  ...UNSCORED,
  status: "error",
  sample: { error: { code: "FAILED_EXECUTION", message } },
});

function fieldsOf(outcome, { best = 1, worst = 0 }) {
  switch (outcome) {
    case "passed":
    case true:
      return { score: best, passed: true, label: "pass" };
    case "failed":
    case false:
      return { score: worst, passed: false, label: "fail" };
    case "skipped":
      return { ...UNSCORED, status: "skipped", label: "not_applicable", reason: "Not applicable: nothing to judge." };
    case "errored":
      return failure("The request to the model timed out.");
    case "throttled":
      return failure("Error code: 429 - the deployment is over its rate limit");
    case "rejected":
      return failure("(UserError) Tool definitions are required.");
    case "unscored":
      return UNSCORED;
    default:
      if (typeof outcome !== "object") throw new Error(`The Foundry stand-in knows no verdict ${outcome}`);
      return { ...UNSCORED, ...outcome };
  }
}

const HOSTED_TOOLS = ["bing_grounding", "bing_custom_search", "web_search", "code_interpreter_call", "openapi_call"];
const REFUSE_HOSTED_TOOLS = /groundedness|tool_call_success|tool_output_utilization/;

/** The errors that Microsoft's evaluators raise before they ask a model. */
function findError({ evaluator_name: name }, { capability, required = [] }, item, capabilities) {
  if (capability && !capabilities.includes(capability))
    return failure(
      `(UserError) The needed capability '${capability}' is not supported by the RAI service in this region.`,
    );
  const hosted = item.tool_calls?.find((call) => HOSTED_TOOLS.includes(call.name));
  if (hosted && REFUSE_HOSTED_TOOLS.test(name))
    return failure(`(UserError) ${hosted.name} tool call is currently not supported for this evaluator.`);
  return required.includes("tool_definitions") && item.row_key && item.tool_definitions.length === 0 && "rejected";
}

/** One criterion's results for one row. Like the service's, they repeat the conversation in several places. */
export function resultsOf(criterion, item, ask, capabilities) {
  const traits = BUILT_INS.get(criterion.evaluator_name) ?? {};
  const outcome =
    findError(criterion, traits, item, capabilities) ||
    (item.tool_calls?.length === 0 && traits.withoutCalls) ||
    (ask(criterion.name) ?? "passed");
  if (outcome === "absent") return [];
  const conversation = JSON.stringify({ query: item.query, response: item.response });
  const metrics = Array.isArray(outcome)
    ? outcome.map((_, n) => traits.metrics?.[n] ?? `metric_${n}`)
    : (traits.metrics ?? [criterion.name]);
  return metrics.map((metric, n) => ({
    type: criterion.type,
    name: criterion.name,
    metric,
    threshold: criterion.initialization_parameters?.threshold ?? traits.threshold ?? null,
    reason: `The stand-in read: ${conversation.slice(0, 160)}`,
    status: "completed",
    sample: { usage: {}, model: "judge", input: [{ role: "user", content: conversation }], output: [] },
    properties: { sample_input: conversation },
    ...fieldsOf(Array.isArray(outcome) ? outcome[n] : outcome, traits),
  }));
}
