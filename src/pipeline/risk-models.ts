// Keeps an agent's risk models, one for each evaluator's series, and teaches them each window's verdicts.
import * as z from "zod";
import type { Agent } from "../config/agent.ts";
import { describeEvaluators } from "../config/evaluators.ts";
import { defineDocument } from "../model/document.ts";
import type { Item, Summary } from "../model/results.ts";
import { itemKey } from "../results/items.ts";
import { BUCKETS, type Coefficients, learnVerdict } from "../sampling/risk-model.ts";
import { isScored } from "../stats/rate.ts";
import { readDocument, updateDocument } from "../storage/documents.ts";
import { keySegment, type Store } from "../storage/store.ts";
import { isDamaged } from "../util/errors.ts";
import type { Job } from "./job.ts";
import type { Plan } from "./plan.ts";

/** With fewer verdicts a model gains nothing, and its strata only make the intervals vary. */
export const MIN_VERDICTS = 300;
/** A step that is repeated after more windows than this teaches its verdicts twice, which biases no rate. */
const REMEMBERED_RUNS = 200;
/** Series that a run does not have are kept too, so that a backfill with other evaluators costs live windows nothing. */
const OTHER_SERIES = 4;

const decode = (text: string): Coefficients => new Int8Array(Buffer.from(text, "base64"));

const modelsSchema = z.object({
  format: z.literal(1),
  /** The latest runs whose verdicts were learnt. */
  runs: z.array(z.string()),
  /** The one that learnt last comes first. */
  models: z.array(
    z.object({
      series: z.string(),
      verdicts: z.number(),
      coefficients: z.string().refine((text) => Buffer.from(text, "base64").length === BUCKETS, "has the wrong length"),
    }),
  ),
});
type StoredModels = z.infer<typeof modelsSchema>;
export const riskModelsDocument = defineDocument(modelsSchema);

export const riskModelsKey = (agent: string): string => `models/${keySegment(agent)}.json`;

/** The models that are ready to stratify the agent's draw. A damaged document gives none. */
export async function readRiskModels(state: Store, agent: Agent): Promise<Coefficients[]> {
  if (!agent.stratify) return [];
  const stored = await readDocument(state, riskModelsKey(agent.name), riskModelsDocument).catch((error: unknown) => {
    if (!isDamaged(error)) throw error;
  });
  const current = new Set(describeEvaluators(agent).map(({ series }) => series));
  return (stored?.value.models ?? [])
    .filter(({ series, verdicts }) => current.has(series) && verdicts >= MIN_VERDICTS)
    .map(({ coefficients }) => decode(coefficients));
}

/** Learns a run's verdicts, unless that has been done. It also replaces a damaged document. */
export async function learnVerdicts(
  { state, log }: Pick<Job, "state" | "log">,
  { agent, run, evaluators }: Summary,
  items: Item[],
  features: Plan["features"] = {},
): Promise<void> {
  const lessons = Object.entries(evaluators).flatMap(([name, { series }]) => {
    const examples = items.flatMap((item) => {
      const [own, outcome] = [Object.hasOwn(features, itemKey(item)), item.results?.[name]?.outcome];
      return own && !item.erased && isScored(outcome) ? { encoded: features[itemKey(item)]!, outcome } : [];
    });
    return examples.length > 0 ? { series, examples } : [];
  });
  if (lessons.length === 0) return;

  function learn({ runs, models }: StoredModels = { format: 1, runs: [], models: [] }): StoredModels | undefined {
    if (runs.includes(run)) return undefined;
    const taught = lessons.map(({ series, examples }) => {
      const known = models.find((one) => one.series === series);
      const model = known ? decode(known.coefficients) : new Int8Array(BUCKETS);
      for (const { encoded, outcome } of examples) learnVerdict(model, encoded, outcome === "failed");
      const verdicts = (known?.verdicts ?? 0) + examples.length;
      return { series, verdicts, coefficients: Buffer.from(model.buffer).toString("base64") };
    });
    const others = models.filter(({ series }) => !taught.some((one) => one.series === series));
    return {
      format: 1,
      runs: [...runs, run].slice(-REMEMBERED_RUNS),
      models: [...taught, ...others].slice(0, Object.keys(evaluators).length + OTHER_SERIES),
    };
  }
  const key = riskModelsKey(agent);
  await updateDocument(state, key, riskModelsDocument, learn).catch(async (error: unknown) => {
    if (!isDamaged(error)) throw error;
    log("warn", { event: "model_damaged", agent, message: `${key} was damaged, so its models start again.` });
    await state.write(key, JSON.stringify(learn()));
  });
}
