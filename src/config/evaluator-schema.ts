// The forms in which a user may write an evaluator, and what can be wrong with each.
import * as z from "zod";
import { isRecord } from "../util/collections.ts";
import { suggestion } from "../util/suggest.ts";
import {
  ALL_INPUTS,
  BUILT_IN_PREFIX,
  BUILT_INS,
  NEEDS_GROUND_TRUTH,
  UNUSABLE,
  withoutPrefix,
} from "./built-in-evaluators.ts";

const text = (what: string) =>
  z
    .string({ error: `must be ${what}` })
    .trim()
    .min(1, `must be ${what}`);
const number = z.number({ error: "must be a number" });
const labels = z.array(text("a label"), { error: "must be a list of labels" }).min(1, "must list at least one label");

const name = text("the evaluator's name")
  .transform(withoutPrefix)
  .refine(
    (value) => /^[\p{L}\p{N}][\p{L}\p{N}_ .-]{0,63}$/u.test(value) && !(value in Object.prototype),
    "must be up to 64 letters, digits, spaces, dots, hyphens or underscores, and not a reserved word like constructor",
  );
export const JUDGES = ["foundry", "chat"] as const;
export type JudgeName = (typeof JUDGES)[number];

const judge = z.enum(JUDGES, { error: `must be ${JUDGES.join(" or ")}` }).optional();
const judgeModel = text("the name of a model deployment").optional();
const prompt = text("the judge's instructions, as text");

const foundryEvaluatorKeys = {
  name,
  /** Foundry's name for it, where that is not `name`. */
  evaluator: text("Foundry's name for the evaluator").optional(),
  version: z.union([text("a version"), z.int().transform(String)], { error: 'must be a version like "3"' }).optional(),
  threshold: number.optional(),
  judgeModel,
  parameters: z.record(z.string(), z.unknown(), { error: "must be an object" }).optional(),
};

function strict<Shape extends z.ZodRawShape>(keys: Shape) {
  const shape = { ...keys, judge };
  const known = Object.keys(shape);
  const unknown = (key: string) => `has no key ${JSON.stringify(key)}.${suggestion(key, known)}`;
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === "unrecognized_keys"
        ? `${issue.keys.map(unknown).join(" It ")} Allowed: ${known.join(", ")}`
        : "must be an evaluator's name, or an object with a name",
  });
}

export const FORMS = {
  builtin: strict({ type: z.literal("builtin").optional(), ...foundryEvaluatorKeys }),
  registered: strict({
    type: z.literal("registered"),
    ...foundryEvaluatorKeys,
    inputs: z
      .array(z.enum([...ALL_INPUTS, "item"]))
      .min(1)
      .optional(),
  }),
  rubric: strict({
    type: z.literal("rubric"),
    name,
    criteria: text("what a good response does, as text, or in spotcheck.yaml { file: PATH }"),
    /** Shown to the judge as they are, such as lines of `export --format rubric`. */
    examples: z
      .array(z.union([z.string(), z.record(z.string(), z.unknown())], { error: "must be text or an object" }), {
        error: "must be a list",
      })
      .default([]),
    judgeModel,
  }),
  label_model: strict({ type: z.literal("label_model"), name, prompt, labels, passingLabels: labels, judgeModel }),
  score_model: strict({
    type: z.literal("score_model"),
    name,
    prompt,
    range: z.tuple([number, number], { error: "must be [lowest, highest]" }).default([1, 5]),
    threshold: z.number({ error: "must be the lowest score that passes" }),
    judgeModel,
  }),
  raw: strict({
    type: z.literal("raw"),
    name,
    criterion: z.looseObject({ type: text("Foundry's type of criterion") }, { error: "must be a Foundry criterion" }),
  }),
};

type Form = keyof typeof FORMS;
/** Users never write `partOf`: it marks one of the scores into which `splitComposite` turned their setting. */
export type EvaluatorOfType<F extends Form> = F extends "builtin"
  ? z.output<typeof FORMS.builtin> & { partOf?: { name: string; evaluator: string } }
  : z.output<(typeof FORMS)[F]>;

/** One evaluator of an agent. Plain JSON, as plans store it; `name` is its key in results. */
export type EvaluatorSetting = EvaluatorOfType<Form>;

export const DEFAULT_EVALUATORS: EvaluatorSetting[] = [
  { name: "intent_resolution" },
  { name: "task_adherence" },
  { name: "tool_call_accuracy" },
  { name: "violence" },
];

export const CRITERION_TYPES = ["azure_ai_evaluator", "string_check", "text_similarity", "python"];

/** A name stands for a built-in, and a criterion in Foundry's own words for a raw one. */
function expandShorthand(value: unknown): unknown {
  if (typeof value === "string") return { name: value };
  if (!isRecord(value) || typeof value.type !== "string") return value;
  const isCriterion = CRITERION_TYPES.includes(value.type) || (value.type.endsWith("_model") && "input" in value);
  return isCriterion ? { type: "raw", name: value.name, criterion: value } : value;
}

const isForm = (type: unknown): type is Form => typeof type === "string" && Object.hasOwn(FORMS, type);

// The form is chosen first: a union would answer a small mistake with every form's complaints.
export const evaluatorSettingSchema: z.ZodType<EvaluatorSetting> = z.unknown().transform((given, context) => {
  const value = expandShorthand(given);
  const type = (isRecord(value) ? value.type : undefined) ?? "builtin";
  if (!isForm(type)) {
    const types = [...Object.keys(FORMS), ...CRITERION_TYPES];
    const hint = typeof type === "string" ? suggestion(type, types) : "";
    context.addIssue({ code: "custom", path: ["type"], message: `must be one of ${types.join(", ")}.${hint}` });
    return z.NEVER;
  }
  const parsed = FORMS[type].safeParse(value);
  for (const { path, message } of parsed.success ? checkEvaluator(parsed.data) : parsed.error.issues) {
    context.addIssue({ code: "custom", path: typeof given === "string" ? [] : path, message });
  }
  return parsed.data ?? z.NEVER;
});

interface Problem {
  path: string[];
  message: string;
}

const problem = (key: string, message: string): Problem => ({ path: [key], message });

function whyNotBuiltIn(name: string): string {
  const unusable = UNUSABLE.get(name);
  const hint = suggestion(name, BUILT_INS.keys());
  const allowed = `Allowed: ${[...BUILT_INS.keys()].join(", ")}`;
  return unusable
    ? `${name} ${unusable}. ${allowed}`
    : `${name} is not a built-in evaluator.${hint} ${allowed}; or one of your project's, with "type": "registered"`;
}

const OWN_KEYS = { model: "judgeModel", deployment_name: "judgeModel", threshold: "threshold" };

function* checkBuiltIn(setting: EvaluatorOfType<"builtin">): Generator<Problem, void, void> {
  const { threshold, parameters = {} } = setting;
  const name = withoutPrefix(setting.evaluator ?? setting.name);
  const builtIn = BUILT_INS.get(name);
  if (!builtIn) return yield problem(setting.evaluator ? "evaluator" : "name", whyNotBuiltIn(name));

  const { scale, requiredParameter } = builtIn;
  if (threshold !== undefined) {
    if (builtIn.parts) yield problem("threshold", `must be left out: each part of ${name} has Foundry's own`);
    else if (!scale) yield problem("threshold", `must be left out: ${name} answers yes or no`);
    else if (!Number.isInteger(threshold) || threshold < scale.min || threshold > scale.max) {
      yield problem("threshold", `must be a whole number from ${scale.min} to ${scale.max} for ${name}`);
    }
  }
  if (setting.judgeModel && !builtIn.usesJudge) {
    yield problem("judgeModel", `must be left out: ${name} uses no judge model`);
  }
  if (requiredParameter && !(requiredParameter in parameters)) {
    yield problem("parameters", `must hold "${requiredParameter}" for ${name}`);
  }
  for (const [parameter, key] of Object.entries(OWN_KEYS)) {
    if (parameter in parameters) yield problem("parameters", `must not hold "${parameter}": set "${key}" beside it`);
  }
}

function* checkPrompt(prompt: string): Generator<Problem> {
  const allowed = ALL_INPUTS.map((input) => `{{item.${input}}}`);
  for (const [placeholder] of prompt.matchAll(/\{\{[^{}]*\}\}/g)) {
    if (!allowed.includes(placeholder.replace(/\s/g, ""))) {
      yield problem("prompt", `holds ${placeholder}, which no row has. Allowed: ${allowed.join(", ")}`);
    }
  }
}

function* checkLabelModel({ prompt, labels, passingLabels }: EvaluatorOfType<"label_model">): Generator<Problem> {
  yield* checkPrompt(prompt);
  if (!passingLabels.every((label) => labels.includes(label)) || labels.every((l) => passingLabels.includes(l))) {
    yield problem("passingLabels", `must be some, but not all, of the labels: ${labels.join(", ")}`);
  }
}

function* checkScoreModel({
  prompt,
  range: [min, max],
  threshold,
}: EvaluatorOfType<"score_model">): Generator<Problem> {
  yield* checkPrompt(prompt);
  if (min >= max) yield problem("range", "must be [lowest, highest]");
  else if (threshold < min || threshold > max) yield problem("threshold", `must be from ${min} to ${max}`);
}

function checkRaw({ name, criterion }: EvaluatorOfType<"raw">): Problem[] {
  const { evaluator_name: evaluator, data_mapping: mapping } = criterion;
  const compares =
    typeof evaluator === "string" &&
    evaluator.startsWith(BUILT_IN_PREFIX) &&
    (UNUSABLE.get(withoutPrefix(evaluator)) === NEEDS_GROUND_TRUTH ||
      BUILT_INS.get(withoutPrefix(evaluator))?.needs === "expected");
  const lacksTruth = compares && !(isRecord(mapping) && mapping.ground_truth);
  return lacksTruth || JSON.stringify(criterion).includes("item.ground_truth")
    ? [{ path: [], message: `${name} ${NEEDS_GROUND_TRUTH}. Rows have ${ALL_INPUTS.join(", ")}` }]
    : [];
}

/** What is wrong with a setting that has the right shape. */
export function checkEvaluator(setting: EvaluatorSetting): Problem[] {
  switch (setting.type) {
    case "registered":
    case "rubric":
      return [];
    case "label_model":
      return [...checkLabelModel(setting)];
    case "score_model":
      return [...checkScoreModel(setting)];
    case "raw":
      return checkRaw(setting);
    default:
      return [...checkBuiltIn(setting)];
  }
}

/** The chat judge's two agree best with recorded outcomes. Foundry cannot run the second on a whole conversation. */
export const DEFAULT_CONVERSATION_EVALUATORS: Record<JudgeName, EvaluatorSetting[]> = {
  chat: [{ name: "task_completion" }, { name: "task_adherence" }],
  foundry: [{ name: "task_completion" }, { name: "customer_satisfaction" }],
};
