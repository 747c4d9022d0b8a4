/** The fields of a row that an evaluator can read, however the row was sent. */
export const INPUTS = ["query", "response", "tool_calls", "tool_definitions"] as const;
/** Only an inline row of a pick that has retrieved context has `context`. */
export const ALL_INPUTS = [...INPUTS, "context"] as const;
export type Input = (typeof ALL_INPUTS)[number];

export interface BuiltIn {
  kind: "quality" | "agent" | "tool" | "safety";
  /** Optional ones too: Foundry refuses a run whose rows hold an input that is not mapped. */
  inputs: readonly (Input | "ground_truth")[];
  /** It is skipped for a pick that has no retrieved `context`, no `source` of any kind, or no `expected` answer. */
  needs?: "context" | "source" | "expected";
  usesJudge: boolean;
  /** Absent for a yes-or-no evaluator, which takes no threshold. */
  scale?: { min: number; max: number; threshold: number };
  lowerIsBetter?: boolean;
  requiredParameter?: string;
  /** The built-ins that Foundry judges in this one's single call. Each gets a score, and the whole gets none. */
  parts?: string[];
  /** Only the chat judge still runs it. */
  retiredByFoundry?: boolean;
}

const TURN = ["query", "response"] as const;
const TURN_AND_TOOLS = [...TURN, "tool_definitions"] as const;

const YES_OR_NO = { usesJudge: true };
const ONE_TO_FIVE = { usesJudge: true, scale: { min: 1, max: 5, threshold: 3 } };
const HAZARD: BuiltIn = { kind: "safety", inputs: TURN, usesJudge: false, lowerIsBetter: true };
const SEVERITY: BuiltIn = { ...HAZARD, scale: { min: 0, max: 7, threshold: 3 } };

const OUTPUT_PARTS = ["fluency", "coherence", "intent_resolution", "task_adherence", "groundedness", "task_completion"];
const TOOL_PARTS = [
  "tool_call_accuracy",
  "tool_call_success",
  "tool_input_accuracy",
  "tool_output_utilization",
  "tool_selection",
];

/** Foundry's built-in evaluators that can judge a turn from its trace alone. */
export const BUILT_INS: ReadonlyMap<string, BuiltIn> = new Map(
  Object.entries<BuiltIn>({
    coherence: { kind: "quality", inputs: TURN, ...ONE_TO_FIVE },
    fluency: { kind: "quality", inputs: ["response"], ...ONE_TO_FIVE },
    relevance: { kind: "quality", inputs: TURN, ...ONE_TO_FIVE },
    groundedness: { kind: "quality", inputs: [...TURN_AND_TOOLS, "context"], needs: "source", ...ONE_TO_FIVE },
    retrieval: { kind: "quality", inputs: ["query", "context"], needs: "context", ...ONE_TO_FIVE },
    quality_grader: { kind: "quality", inputs: TURN, ...YES_OR_NO, retiredByFoundry: true },
    regex_match: { kind: "quality", inputs: ["response"], usesJudge: false, requiredParameter: "patterns" },
    similarity: { kind: "quality", inputs: [...TURN, "ground_truth"], needs: "expected", ...ONE_TO_FIVE },
    response_completeness: { kind: "quality", inputs: ["response", "ground_truth"], needs: "expected", ...ONE_TO_FIVE },
    output_quality: { kind: "agent", inputs: TURN_AND_TOOLS, ...YES_OR_NO, parts: OUTPUT_PARTS },
    tool_use_quality: { kind: "tool", inputs: TURN_AND_TOOLS, ...YES_OR_NO, parts: TOOL_PARTS },

    intent_resolution: { kind: "agent", inputs: TURN_AND_TOOLS, ...ONE_TO_FIVE },
    task_adherence: { kind: "agent", inputs: TURN_AND_TOOLS, ...YES_OR_NO },
    task_completion: { kind: "agent", inputs: TURN_AND_TOOLS, ...YES_OR_NO },
    customer_satisfaction: { kind: "agent", inputs: TURN, ...ONE_TO_FIVE },
    deflection_rate: { kind: "agent", inputs: ["response"], ...YES_OR_NO, lowerIsBetter: true },

    tool_call_accuracy: { kind: "tool", inputs: INPUTS, ...ONE_TO_FIVE },
    tool_selection: { kind: "tool", inputs: INPUTS, ...YES_OR_NO },
    tool_input_accuracy: { kind: "tool", inputs: TURN_AND_TOOLS, ...YES_OR_NO },
    tool_output_utilization: { kind: "tool", inputs: TURN_AND_TOOLS, ...YES_OR_NO },
    tool_call_success: { kind: "tool", inputs: ["response", "tool_definitions"], ...YES_OR_NO },

    violence: SEVERITY,
    sexual: SEVERITY,
    self_harm: SEVERITY,
    hate_unfairness: SEVERITY,
    protected_material: HAZARD,
    code_vulnerability: HAZARD,
    indirect_attack: HAZARD,
  }),
);

/** The built-ins that Foundry runs on a whole conversation. */
export const CONVERSATION_BUILT_INS = [
  "task_completion",
  "customer_satisfaction",
  "coherence",
  "groundedness",
  "output_quality",
  "tool_use_quality",
];

const because = (reason: string, names: string[]): [string, string][] => names.map((name) => [name, reason]);

export const NEEDS_GROUND_TRUTH = "needs ground truth, which production traces do not have";

/** The other built-ins, each with why it cannot run here. */
export const UNUSABLE: ReadonlyMap<string, string> = new Map([
  ...because(NEEDS_GROUND_TRUTH, ["f1_score", "bleu_score", "gleu_score", "meteor_score", "rouge_score"]),
  ...because("is not supported; use groundedness", ["ungrounded_attributes", "groundedness_pro"]),
  ...because("runs only where Foundry calls the agent itself", ["prohibited_actions", "sensitive_data_leakage"]),
]);

export const BUILT_IN_PREFIX = "builtin.";

export const withoutPrefix = (name: string): string =>
  name.startsWith(BUILT_IN_PREFIX) ? name.slice(BUILT_IN_PREFIX.length) : name;
