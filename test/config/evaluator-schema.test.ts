import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { z } from "zod";
import { DEFAULT_EVALUATORS, evaluatorSettingSchema } from "../../src/config/evaluator-schema.ts";

const LABELS = { type: "label_model", name: "polite", prompt: "Polite?", labels: ["y", "n"], passingLabels: ["y"] };
const SCORES = { type: "score_model", name: "brief", prompt: "Brief?", threshold: 4 };
const CHECK = {
  type: "string_check",
  name: "sorry",
  input: "{{item.response}}",
  reference: "sorry",
  operation: "like",
};
const GRADER = { type: "score_model", name: "own", model: "m", input: [], range: [0, 1], pass_threshold: 0.5 };

test.each([
  ["violence", { name: "violence" }],
  ["builtin.violence", { name: "violence" }],
  [
    { name: "builtin.violence", threshold: 0, version: 2 },
    { name: "violence", threshold: 0, version: "2" },
  ],
  [
    { type: "registered", name: "tone" },
    { type: "registered", name: "tone" },
  ],
  [LABELS, LABELS],
  [SCORES, { ...SCORES, range: [1, 5] }],
  [CHECK, { type: "raw", name: "sorry", criterion: CHECK }],
  [GRADER, { type: "raw", name: "own", criterion: GRADER }],
  ...DEFAULT_EVALUATORS.map((setting) => [setting, setting]),
])("%j is read, and reads the same from a stored plan", (given, setting) => {
  expect(evaluatorSettingSchema.parse(given)).toStrictEqual(setting);
  expect(evaluatorSettingSchema.parse(JSON.parse(JSON.stringify(setting)))).toStrictEqual(setting);
});

test.each([
  ["intent_resolutoin", /Did you mean intent_resolution\? Allowed: coherence/],
  ["TaskAdherence", /Did you mean task_adherence\?/],
  ["house_tone", /not a built-in evaluator\. Allowed: .*"registered"/],
  ["builtin.f1_score", /f1_score needs ground truth/],
  [{ type: "azure_ai_evaluator", name: "near", evaluator_name: "builtin.similarity" }, /near needs ground truth/],
  ["groundedness_pro", /use groundedness/],
  ["__proto__", /letters, digits/],
  [{ type: "registered", name: "constructor" }, /reserved word/],
  [null, /an evaluator's name, or an object/],
  [{ threshold: 3 }, /the evaluator's name/],
  [{ name: "violence", treshold: 3 }, /no key "treshold"\. Did you mean threshold\? Allowed: /],
  [{ name: "violence", threshold: 8 }, /whole number from 0 to 7/],
  [{ name: "coherence", threshold: 3.5 }, /whole number from 1 to 5/],
  [{ name: "task_adherence", threshold: 1 }, /answers yes or no/],
  [{ name: "violence", judgeModel: "big" }, /uses no judge model/],
  [{ name: "coherence", parameters: { deployment_name: "big" } }, /set "judgeModel"/],
  ["regex_match", /must hold "patterns"/],
  [{ ...LABELS, type: "label-model" }, /Did you mean label_model\?/],
  [{ ...LABELS, passingLabels: ["yes"] }, /of the labels: y, n/],
  [{ ...LABELS, passingLabels: ["y", "n"] }, /not all/],
  [{ ...SCORES, threshold: 9 }, /from 1 to 5/],
  [{ ...SCORES, prompt: "Rate {{answer}}" }, /holds \{\{answer\}\}.*\{\{item\.response\}\}/],
  [{ ...CHECK, reference: "{{item.ground_truth}}" }, /needs ground truth/],
])("%j is refused with what is allowed", (given, message) => {
  expect(z.prettifyError(evaluatorSettingSchema.safeParse(given).error)).toMatch(message);
});

test("the examples in the manual are valid", () => {
  const manual = readFileSync(new URL("../../docs/reference/judging.md", import.meta.url), "utf8");
  const examples = JSON.parse(/```json([^`]*)```/.exec(manual)[1]);
  const types = examples.map((example) => evaluatorSettingSchema.parse(example).type ?? "builtin");
  expect(new Set(types)).toEqual(new Set(["builtin", "registered", "label_model", "score_model", "rubric", "raw"]));
});
