// Reads a run's output items, and joins them to the subjects that were sent.
import * as z from "zod";
import type { Agent } from "../../config/agent.ts";
import type { EvaluatorSetting } from "../../config/evaluator-schema.ts";
import { evaluatorModel, findBuiltIn, isBuiltIn, toCriterionSetting } from "../../config/evaluators.ts";
import { judgeSamples } from "../../config/modes.ts";
import type { Outcome } from "../../model/results.ts";
import type { Judged, Verdict } from "../../model/verdict.ts";
import { isScored } from "../../stats/rate.ts";
import { groupBy, isRecord } from "../../util/collections.ts";
import { maybe } from "../openai.ts";
import { maybeText, maybeWord, withId } from "./client.ts";
import { runEvaluators } from "./definition.ts";
import { type Category, diagnose } from "./diagnosis.ts";
import type { RunInput, RunRow } from "./run-inputs.ts";

/** Only the error: the rest of a sample is the conversation once more. */
export const sampleSchema = maybe(z.object({ error: z.unknown().optional() }));

export const resultSchema = z.object({
  name: maybeText,
  metric: maybeText,
  status: maybeWord,
  label: maybeWord,
  passed: maybe(z.boolean()),
  score: maybe(z.union([z.number(), z.boolean().transform(Number)])),
  reason: maybeText,
  sample: sampleSchema,
});
type RawResult = z.infer<typeof resultSchema>;

/** A verdict, with what is needed to decide on another try. */
interface ParsedResult extends Omit<Verdict, "retry"> {
  category?: Category;
}

const NO_VERDICT: ParsedResult = {
  outcome: "errored",
  score: null,
  cause: "the evaluator gave no verdict",
  category: "transient",
};

const NO_PART: ParsedResult = { outcome: "errored", score: null, cause: "its composite evaluator gave it no score" };

function parseError(error: unknown): ParsedResult | undefined {
  const diagnosis = diagnose(error);
  if (!diagnosis) return undefined;
  const { cause, category, code } = diagnosis;
  if (category === "inapplicable") return { outcome: "skipped", score: null };
  return { outcome: "errored", score: null, cause, category, code };
}

const isSkipped = ({ status, label, reason = "" }: RawResult): boolean =>
  status === "skipped" || label === "skipped" || label === "not_applicable" || /^\s*not applicable:/i.test(reason);

/** The order matters: an error may come with `passed: false`, and "not applicable" with `passed: true`. */
function parseResult(result: RawResult): ParsedResult | undefined {
  const { status, label, score = null, reason } = result;
  const error = parseError(result.sample?.error);
  if (error) return error;
  if (status === "error" || status === "errored")
    return { ...NO_VERDICT, cause: "the evaluator failed without a message" };
  if (isSkipped(result)) return { outcome: "skipped", score: null, reason };
  // Never from score and threshold: the service reports a failed score of 0 against a threshold of 0.
  const passed = result.passed ?? (label === "pass" || label === "fail" ? label === "pass" : undefined);
  return passed === undefined ? undefined : { outcome: passed ? "passed" : "failed", score, reason };
}

/** One criterion's results on one row. Beside a metric with a verdict, those without one are only detail. */
function parseResults(results: RawResult[]): ParsedResult[] {
  const parsed = results.flatMap((result) => parseResult(result) ?? []);
  return parsed.length === 0 && results.length > 0 ? [NO_VERDICT] : parsed;
}

/** One failure settles it; a pass needs every row that applies to have passed. */
const PRECEDENCE: Outcome[] = ["failed", "errored", "passed", "skipped"];

function worstResult(parsed: ParsedResult[], lowerIsBetter = false): ParsedResult | undefined {
  const rank = ({ outcome }: ParsedResult) => PRECEDENCE.indexOf(outcome);
  const goodness = ({ score }: ParsedResult) => (score === null ? Number.MAX_VALUE : lowerIsBetter ? -score : score);
  return parsed.toSorted((a, b) => rank(a) - rank(b) || goodness(a) - goodness(b))[0];
}

function contentText(content: unknown): string {
  if (typeof content === "string") return content;
  if (!Array.isArray(content)) return "";
  return content.flatMap((part) => (isRecord(part) && typeof part.text === "string" ? [part.text] : [])).join("\n");
}

/** A query or response is a text or a list of messages, of which only a role's last words are kept. */
const lastTextBy = (role: string) =>
  z
    .unknown()
    .transform((value) =>
      Array.isArray(value)
        ? value.map((m) => (isRecord(m) && m.role === role ? contentText(m.content ?? m.parts) : "")).findLast(Boolean)
        : contentText(value) || undefined,
    )
    .optional();

const columnsSchema = z.object({
  row_key: maybeText,
  trace_id: maybeText,
  span_id: maybeText,
  response_id: maybeText,
  conversation_id: maybeText,
  agent_id: maybeText,
  agent_name: maybeText,
  query: lastTextBy("user"),
  response: lastTextBy("assistant"),
  "sample.output_text": maybeText,
});

/** The allow-list: whatever else an item holds is dropped as its page is read. */
export const outputItemSchema = withId.extend({
  datasource_item: columnsSchema.catch({}),
  results: z.array(resultSchema.catch({})).catch([]),
  sample: sampleSchema,
});
export type OutputItem = z.infer<typeof outputItemSchema>;

function joinId({ id, datasource_item: columns }: OutputItem, { sentAs }: RunInput): string | undefined {
  if (sentAs === "inline") return columns.row_key;
  if (sentAs === "responses") return columns.response_id;
  const traceId = columns.trace_id?.toLowerCase();
  // What Foundry chose was paid for, and counts even without an id.
  return judgeSamples(sentAs) ? (traceId ?? columns.response_id ?? `row-${id}`) : traceId;
}

/** Whether a row is the agent's; undefined if it names none. */
function isOfAgent({ datasource_item: { agent_id, agent_name } }: OutputItem, { name, match }: Agent, row: RunRow) {
  if (!agent_id && !agent_name) return undefined;
  if (agent_id ? agent_id === row.agentId : agent_name === row.agentName) return true;
  if (match.id && agent_id) return agent_id === match.id;
  const wanted = match.name ?? name;
  return agent_name === wanted || agent_id === wanted || agent_id?.startsWith(`${wanted}:`) === true;
}

/** Foundry judges every agent span of a trace, and only this agent's count. */
function ownRows(items: OutputItem[], row: RunRow, agent: Agent): OutputItem[] {
  const { spanIds } = row;
  const spans = new Set(spanIds?.map((id) => id.toLowerCase()));
  const bySpan = items.filter(({ datasource_item: { span_id } }) => span_id && spans.has(span_id.toLowerCase()));
  if (bySpan.length > 0) return bySpan;
  const byAgent = items.filter((item) => isOfAgent(item, agent, row));
  if (byAgent.length > 0) return byAgent;
  if (!spanIds) return items;
  const unnamed = items.filter((item) => isOfAgent(item, agent, row) === undefined);
  return items.length === 1 ? unnamed : unnamed.filter((item) => !item.datasource_item.span_id);
}

/** Graders report under their criterion's id, which is its name and a UUID. */
const CRITERION_ID_SUFFIX = /[-_][\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;

function criterionResult(items: OutputItem[], setting: EvaluatorSetting): ParsedResult | undefined {
  const criterion = toCriterionSetting(setting).name;
  const parsed = items.flatMap(({ results, sample }) => {
    const own = results.filter(({ name }) => [name, name?.replace(CRITERION_ID_SUFFIX, "")].includes(criterion));
    if (own.length === 0) return parseError(sample?.error) ?? [];
    if (!isBuiltIn(setting) || !setting.partOf) return parseResults(own);
    const part = own.filter(({ metric }) => metric === setting.evaluator);
    if (part.length > 0) return parseResults(part);
    // The whole passes if the model's answer left a part out, so only its error or its skip holds for that part.
    const whole = parseResults(own);
    return whole.some(({ outcome }) => isScored(outcome)) ? NO_PART : whole;
  });
  return worstResult(parsed, findBuiltIn(setting)?.lowerIsBetter);
}

function toVerdict(items: OutputItem[], setting: EvaluatorSetting, row: RunRow, agent: Agent): Verdict | undefined {
  const result = criterionResult(items, setting);
  // Some tool evaluators reject a turn without tools instead of skipping it.
  const inapplicable = row.noToolCalls && findBuiltIn(setting)?.kind === "tool";
  if (inapplicable && (!result || result.outcome === "errored")) return { outcome: "skipped", score: null };
  if (!result) return undefined;
  const { category, reason, ...verdict } = result;
  // What Foundry could not read by id may yet be judged inline, if we have read it ourselves.
  const retry =
    category === "transient" || category === "judge_parameter" || (category === "unreadable" && !!row.spanIds);
  return { ...verdict, ...(agent.storeContent && reason && { reason }), ...(retry && { retry }) };
}

function describeRow(items: OutputItem[], { storeContent }: Agent): Judged["seen"] {
  const columns = items.at(-1)?.datasource_item ?? {};
  const seen = {
    traceId: columns.trace_id?.toLowerCase(),
    responseId: columns.response_id,
    conversationId: columns.conversation_id,
    ...(storeContent && { userText: columns.query, answer: columns.response ?? columns["sample.output_text"] }),
  };
  return Object.fromEntries(Object.entries(seen).filter(([, value]) => value !== undefined));
}

/** Joins by id, never by position: rows come back in any order, and some not at all. */
export function joinOutputItems(items: OutputItem[], agent: Agent, batch: RunInput): Judged[] {
  const byId = groupBy(items, (item) => joinId(item, batch));
  const rows: RunRow[] = judgeSamples(batch.sentAs)
    ? [...byId.keys()].flatMap((key) => (key ? [{ key }] : []))
    : batch.rows;
  const settings = runEvaluators(agent, batch);
  const joinsOnOwnKey = batch.sentAs === "inline" || batch.sentAs === "responses";

  return rows.flatMap((row) => {
    const id = row.joinOn ?? row.key;
    const returned = byId.get(batch.sentAs === "traces" ? id.toLowerCase() : id) ?? [];
    const own = joinsOnOwnKey ? returned : ownRows(returned, row, agent);
    if (own.length === 0) return [];
    const verdicts = settings.flatMap((setting): [string, Verdict][] => {
      const verdict = toVerdict(own, setting, row, agent);
      return verdict ? [[setting.name, verdict]] : [];
    });
    const seen = batch.sentAs === "inline" ? {} : { seen: describeRow(own, agent) };
    return [{ key: row.key, verdicts: Object.fromEntries(verdicts), ...seen }];
  });
}

/**
 * A missing parameter stops a judge on every row. An error on only some may be quoting a user, and one from an
 * evaluator that was given no judge says nothing about the name under which the others get theirs.
 */
export const wantsDeploymentName = (items: OutputItem[], agent: Agent, batch: RunInput): boolean =>
  runEvaluators(agent, batch).some((setting) => {
    const parsed = items.flatMap((item) => criterionResult([item], setting) ?? []);
    const tried = parsed.filter(({ outcome }) => outcome !== "skipped");
    const stopped = tried.length > 0 && tried.every(({ category }) => category === "judge_parameter");
    return stopped && evaluatorModel(setting, agent) !== undefined;
  });
