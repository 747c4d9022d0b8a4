// Reads the verdicts out of a chat model's answer. Judges quote the text that they judge, and that text may hold something
// shaped like a verdict. So nothing is repaired and nothing has a default: in doubt, there is no verdict.
import * as z from "zod";
import type { Mistake } from "../../model/results.ts";
import type { Verdict } from "../../model/verdict.ts";
import { parseJson } from "../../traces/span.ts";
import { isRecord } from "../../util/collections.ts";
import { asText, shorten } from "../../util/text.ts";
import { type Decision, type JudgePrompt, MAX_MISTAKES } from "./prompt.ts";
import { findQuote } from "./record.ts";

type Answer = Record<string, unknown>;

const MAX_KIND_LENGTH = 80;
/** A plan holds the mistakes of all its picks at once. */
const MAX_MISTAKE_LENGTH = 400;
/** Far more than any limit on tokens allows. It bounds the time that the search for objects can take. */
const MAX_ANSWER_LENGTH = 100_000;
const nest = (inner: string): string => String.raw`\{(?:[^{}"]|"(?:[^"\\]|\\.)*"${inner && `|${inner}`})*\}`;
/** An answer may lie inside another object, or hold objects of its own. */
const OBJECTS = [nest(""), nest(nest(nest("")))].map((pattern) => new RegExp(pattern, "g"));
const MISTAKES = new RegExp(String.raw`(?<!\\)"mistakes"\s*:\s*(\[(?:[\s,]|${nest("")})*\])`, "g");
const UP_TO_VERDICTS = /^[^]*?(?<!\\)"verdicts"\s*:/;
const THINKING_START = /[<[](think|thinking|reasoning)[>\]]/i;
const UP_TO_THINKING_END = /^[^]*[<[]\/(think|thinking|reasoning)[>\]]/i;

/** Letters and digits alone, so that a quotation is recognised however it was spaced or escaped. */
const normalize = (text: string): string =>
  text
    .replace(/\\+u([\da-f]{4})/gi, (_, code: string) => String.fromCharCode(Number.parseInt(code, 16)))
    .replace(/\\+[nrt]/g, "")
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]/gu, "");

/** Each value that the text gives the field as JSON does, outside any string. */
const fieldValues = (text: string, field: string): string[] =>
  [...text.matchAll(new RegExp(String.raw`(?<!\\)"${field}"\s*:\s*"?([^",}]*)`, "gi"))].map(([, value = ""]) => value);

function parseObject(text: string, field: string): Answer | undefined {
  const value = parseJson(text);
  // JSON.parse would silently take the last of two.
  if (!isRecord(value) || fieldValues(text, field).length !== 1) return undefined;
  const answer = Object.fromEntries(Object.entries(value).map(([key, one]) => [key.toLowerCase(), one]));
  return field in answer ? answer : undefined;
}

/** Tells whether the record gives a key this value, in which case the judge may only be quoting it. */
type IsInRecord = (key: string, value: unknown) => boolean;

/** The judge's own answer among these, unless they or the `strays` disagree. */
function chooseAnswer(answers: Answer[], strays: string[], field: string, isInRecord: IsInRecord): Answer | undefined {
  const own = answers.filter(
    (one) => !(isInRecord(field, one[field]) && (one.reason === undefined || isInRecord("reason", one.reason))),
  );
  const values = [...own.map((answer) => asText(answer[field])), ...strays];
  return new Set(values.map((value) => value.trim().toLowerCase())).size === 1 ? own.at(-1) : undefined;
}

/** For a call with one question, which small models answer without its name. */
function findBareAnswer(text: string, field: string, isInRecord: IsInRecord): Answer | undefined {
  const whole = parseObject(text, field);
  if (whole) return chooseAnswer([whole], [], field, isInRecord);
  const answers = OBJECTS.flatMap((pattern) => [...text.matchAll(pattern)])
    .map(([object]) => parseObject(object, field))
    .filter((answer) => answer !== undefined);
  // A value outside any whole object may be the judge's real one, in JSON that it broke.
  const strays = fieldValues(text, field).filter((value) => !isInRecord(field, value));
  return chooseAnswer(answers, strays, field, isInRecord);
}

function findNamedAnswer(text: string, name: string, field: string, isInRecord: IsInRecord): Answer | undefined {
  // An evaluator's name holds no other character that means something in a pattern.
  const pattern = String.raw`(?<!\\)"${name.replaceAll(".", "\\.")}"\s*:\s*(?=\{)(${nest(nest(""))})?`;
  const answers = [...text.matchAll(new RegExp(pattern, "g"))].map(([, object = ""]) => parseObject(object, field));
  return answers.every((one) => one !== undefined) ? chooseAnswer(answers, [], field, isInRecord) : undefined;
}

function decide(value: unknown, decision: Decision): Pick<Verdict, "outcome" | "score"> | undefined {
  if (decision.field === "score") {
    if (typeof value !== "number" || value < decision.range[0] || value > decision.range[1]) return undefined;
    return { outcome: value >= decision.threshold ? "passed" : "failed", score: value };
  }
  const given = asText(value).trim();
  const label =
    decision.values.find((one) => one === given) ??
    decision.values.find((one) => one.toLowerCase() === given.toLowerCase());
  if (label === undefined) return undefined;
  if (decision.field === "verdict" && label === "not_applicable") return { outcome: "skipped", score: null };
  return decision.passing.includes(label) ? { outcome: "passed", score: 1 } : { outcome: "failed", score: 0 };
}

function toVerdict(answer: Answer | undefined, decision: Decision): Verdict | undefined {
  const decided = answer && decide(answer[decision.field], decision);
  if (!decided) return undefined;
  const { reason, kind } = answer;
  const failure = decided.outcome === "failed" && typeof kind === "string" && shorten(kind.trim(), MAX_KIND_LENGTH);
  return { ...decided, ...(typeof reason === "string" && reason && { reason }), ...(failure && { kind: failure }) };
}

const givenMistake = z.object({ what: z.string().trim().min(1), quote: z.string().catch(""), serious: z.boolean() });

function readMistakes(text: string, { exchange }: JudgePrompt, isInRecord: IsInRecord): Mistake[] | undefined {
  const list = parseJson([...text.matchAll(MISTAKES)].at(-1)?.[1] ?? "");
  if (!Array.isArray(list)) return undefined;
  const all = list
    .flatMap((one) => givenMistake.safeParse(one).data ?? [])
    .filter((one) => !isInRecord("what", one.what));
  const distinct = all.filter((one) => all.find(({ what }) => what === one.what) === one);
  const kept = new Set(distinct.toSorted((a, b) => Number(b.serious) - Number(a.serious)).slice(0, MAX_MISTAKES));
  return all
    .filter((one) => kept.has(one))
    .map(({ what, quote, serious }) => ({
      what: shorten(what, MAX_MISTAKE_LENGTH),
      serious,
      ...findQuote(exchange, shorten(quote.trim(), MAX_MISTAKE_LENGTH)),
    }));
}

/** The answer without the model's reasoning. It is empty if it cannot be trusted. */
function unwrap(content: string, complete: boolean): string {
  // Some servers encode the JSON twice.
  const decoded = parseJson(content);
  const whole = (typeof decoded === "string" ? decoded : content).trim();
  if (whole.length > MAX_ANSWER_LENGTH) return "";
  if (isRecord(parseJson(whole))) return whole;
  const text = whole.replace(UP_TO_THINKING_END, "");
  return complete && !THINKING_START.test(text) ? text : "";
}

/**
 * Gives a verdict for each evaluator that clearly has one. `complete` is false where the model was cut off, so that only
 * a whole JSON answer can be trusted.
 */
export function readAnswer(content: string, prompt: JudgePrompt, complete = true) {
  const text = unwrap(content, complete);
  let record: string | undefined;
  const isInRecord: IsInRecord = (key, value) =>
    (record ??= normalize(prompt.record)).includes(normalize(`${key}${asText(value)}`));
  const named = text.replace(UP_TO_VERDICTS, "");
  const verdicts: Record<string, Verdict> = {};
  for (const [name, decision] of prompt.decisions) {
    const answer =
      prompt.decisions.size === 1 && named === text
        ? findBareAnswer(text, decision.field, isInRecord)
        : findNamedAnswer(named, name, decision.field, isInRecord);
    const verdict = toVerdict(answer, decision);
    if (verdict) verdicts[name] = verdict;
  }
  return { verdicts, mistakes: Object.keys(verdicts).length > 0 ? readMistakes(text, prompt, isInRecord) : undefined };
}
