// What the chat judge stores in a plan, and which calls that leaves to be made.
import * as z from "zod";
import type { EvaluatorSetting } from "../../config/evaluator-schema.ts";
import { evaluatorModel } from "../../config/evaluators.ts";
import { defineDocument } from "../../model/document.ts";
import { type Checkpoint, type Judged, usageByModelSchema, type Verdict } from "../../model/verdict.ts";
import { shuffled } from "../../sampling/random.ts";
import { isScored } from "../../stats/rate.ts";
import { checkDocument } from "../../storage/documents.ts";
import { groupBy } from "../../util/collections.ts";
import type { Batch, Subject } from "../judge.ts";

/** The second limit is for models that spend the first on reasoning. */
export const OUTPUT_TOKENS = { first: 2048, raised: 8192 };

const stateSchema = z.object({
  format: z.literal(1).default(1),
  lease: z.object({ by: z.string(), until: z.number() }).optional(),
  /** No call is made before this time. */
  notBefore: z.number().default(0),
  tokens: z.number().default(0),
  usage: usageByModelSchema.default({}),
  outputTokens: z.number().default(OUTPUT_TOKENS.first),
  /** By `callId`, how often a call has failed without a cause that we recognise. */
  failures: z.record(z.string(), z.number()).default({}),
  /** By `callId`, in how many steps in a row a call was told to wait while no other call gave a verdict. */
  throttles: z.record(z.string(), z.number()).default({}),
  /** The subjects whose open questions are asked one by one. True while it is untested whether that helps the model. */
  split: z.record(z.string(), z.boolean()).default({}),
  /** By `callId`, how often the subject's tool results have been halved because it was too long. */
  halvings: z.record(z.string(), z.number()).default({}),
  /** Which daily cap left no room for the calls that have no verdict. */
  capped: z.string().optional(),
});
export type State = z.infer<typeof stateSchema>;
export const chatStateDocument = defineDocument(stateSchema);

export const readState = (checkpoint: Checkpoint | undefined): State =>
  checkDocument("The record of a plan's chat judge", checkpoint?.state ?? {}, chatStateDocument);

/** A subject, and those of its open evaluators that share a model. */
export interface Call {
  subject: Subject;
  evaluators: EvaluatorSetting[];
}

export const callId = ({ subject, evaluators }: Call): string => `${subject.key} ${evaluators[0]?.name}`;

export const groupByModel = (agent: Batch["agent"], evaluators: EvaluatorSetting[]) =>
  groupBy(evaluators, (one) => evaluatorModel(one, agent) ?? "");

/** The calls that are still to be made. Those that have failed come last, so that they hold up no others. */
export function listOpenCalls({ id, subjects, agent }: Batch, checkpoint: Checkpoint | undefined): Call[] {
  const judged = new Map(checkpoint?.judged.map(({ key, verdicts }) => [key, verdicts]));
  const { failures, throttles } = readState(checkpoint);
  const countTries = (call: Call) => (failures[callId(call)] ?? 0) + (throttles[callId(call)] ?? 0);
  const groups = [...groupByModel(agent, agent.evaluators).values()];
  // Where a cap may end the calls early, a random order keeps that from biasing the rate. Otherwise the
  // subjects keep their own order, in which their conversations are stored.
  return (agent.maxTokensPerDay === undefined ? subjects : shuffled(subjects, id))
    .flatMap((subject) =>
      groups.map((group) => ({
        subject,
        evaluators: group.filter(({ name }) => !Object.hasOwn(judged.get(subject.key) ?? {}, name)),
      })),
    )
    .filter(({ evaluators }) => evaluators.length > 0)
    .sort((a, b) => countTries(a) - countTries(b));
}

export const hasScore = ({ verdicts }: Judged): boolean =>
  Object.values(verdicts).some(({ outcome }) => isScored(outcome));

export const settleAll = ({ subject, evaluators }: Call, decide: (evaluator: EvaluatorSetting) => Verdict): Judged => ({
  key: subject.key,
  verdicts: Object.fromEntries(evaluators.map((one) => [one.name, decide(one)])),
});

/** A verdict that is stored already stays, and so do the first mistakes that were found. */
export function addVerdicts(judged: Judged[], added: Judged[]): Judged[] {
  const byKey = new Map(judged.map((one) => [one.key, one]));
  for (const { key, verdicts, mistakes, delivery } of added) {
    const stored = byKey.get(key);
    byKey.set(key, {
      key,
      verdicts: { ...verdicts, ...stored?.verdicts },
      mistakes: stored?.mistakes?.length ? stored.mistakes : (mistakes ?? stored?.mistakes),
      delivery: { sentAs: "inline", ...stored?.delivery, ...delivery },
    });
  }
  return [...byKey.values()];
}
