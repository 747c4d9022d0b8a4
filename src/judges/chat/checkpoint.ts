// What the chat judge stores in a plan, and which calls that leaves to be made.
import * as z from "zod";
import type { EvaluatorSetting } from "../../config/evaluator-schema.ts";
import { defineDocument } from "../../model/document.ts";
import type { Checkpoint, Judged, Verdict } from "../../model/verdict.ts";
import { shuffled } from "../../sampling/random.ts";
import { isScored } from "../../stats/rate.ts";
import { checkDocument } from "../../storage/documents.ts";
import type { Batch, Subject } from "../judge.ts";

/** The second limit is for models that spend the first on reasoning. */
export const OUTPUT_TOKENS = { first: 2048, raised: 8192 };

const stateSchema = z.object({
  format: z.literal(1).default(1),
  lease: z.object({ by: z.string(), until: z.number() }).optional(),
  /** No call is made before this time. */
  notBefore: z.number().default(0),
  tokens: z.number().default(0),
  outputTokens: z.number().default(OUTPUT_TOKENS.first),
  /** By `callId`, how often a call has failed without a cause that we recognise. */
  failures: z.record(z.string(), z.number()).default({}),
  /** By `callId`, in how many steps in a row a call was told to wait while no other call gave a verdict. */
  throttles: z.record(z.string(), z.number()).default({}),
  /** Which daily cap left no room for the calls that have no verdict. */
  capped: z.string().optional(),
});
export type State = z.infer<typeof stateSchema>;
export const chatStateDocument = defineDocument(stateSchema);

export const readState = (checkpoint: Checkpoint | undefined): State =>
  checkDocument("The record of a plan's chat judge", checkpoint?.state ?? {}, chatStateDocument);

export interface Call {
  subject: Subject;
  evaluator: EvaluatorSetting;
}

export const callId = ({ subject, evaluator }: Call): string => `${subject.key} ${evaluator.name}`;

/** The calls that have no verdict yet. Those that have failed come last, so that they hold up no others. */
export function listOpenCalls({ id, subjects, agent }: Batch, checkpoint: Checkpoint | undefined): Call[] {
  const judged = new Map(checkpoint?.judged.map(({ key, verdicts }) => [key, verdicts]));
  const { failures, throttles } = readState(checkpoint);
  const countTries = (call: Call) => (failures[callId(call)] ?? 0) + (throttles[callId(call)] ?? 0);
  // Where a cap may end the calls early, a random order keeps that from biasing the rate. Otherwise the
  // subjects keep their own order, in which their conversations are stored.
  return (agent.maxTokensPerDay === undefined ? subjects : shuffled(subjects, id))
    .flatMap((subject) => agent.evaluators.map((evaluator) => ({ subject, evaluator })))
    .filter(({ subject, evaluator }) => !Object.hasOwn(judged.get(subject.key) ?? {}, evaluator.name))
    .sort((a, b) => countTries(a) - countTries(b));
}

export const hasScore = ({ verdicts }: Judged): boolean =>
  Object.values(verdicts).some(({ outcome }) => isScored(outcome));

/** A verdict that is stored already stays. */
export function addVerdicts(judged: Judged[], added: [Call, Verdict][]): Judged[] {
  const byKey = new Map(judged.map((one) => [one.key, one]));
  for (const [{ subject, evaluator }, verdict] of added) {
    const verdicts = { [evaluator.name]: verdict, ...byKey.get(subject.key)?.verdicts };
    byKey.set(subject.key, { key: subject.key, verdicts, delivery: { sentAs: "inline" } });
  }
  return [...byKey.values()];
}
