// Reads a verdict out of a chat model's answer. Judges quote the text that they judge, and that text may hold something
// shaped like a verdict. So nothing is repaired and nothing has a default: in doubt, there is no verdict.
import type { Verdict } from "../../model/verdict.ts";
import { parseJson } from "../../traces/span.ts";
import { isRecord } from "../../util/collections.ts";
import { asText, shorten } from "../../util/text.ts";
import type { Decision, Prompt } from "./prompt.ts";

type Answer = Record<string, unknown>;

const MAX_KIND_LENGTH = 80;
/** Far more than any limit on tokens allows. It bounds the time that the search for objects can take. */
const MAX_ANSWER_LENGTH = 100_000;
const nest = (inner: string): string => String.raw`\{(?:[^{}"]|"(?:[^"\\]|\\.)*"${inner && `|${inner}`})*\}`;
/** An answer may lie inside another object, or hold objects of its own. */
const OBJECTS = [nest(""), nest(nest(nest("")))].map((pattern) => new RegExp(pattern, "g"));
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

function findAnswer(content: string, { decision: { field }, user }: Prompt, complete: boolean): Answer | undefined {
  let judged: string | undefined;
  const isInJudgedText = (key: string, value: unknown): boolean =>
    (judged ??= normalize(user)).includes(normalize(`${key}${asText(value)}`));
  const isQuoted = (answer: Answer): boolean =>
    isInJudgedText(field, answer[field]) && (answer.reason === undefined || isInJudgedText("reason", answer.reason));

  const whole = parseObject(content, field);
  if (whole) return isQuoted(whole) ? undefined : whole;
  if (!complete || content.length > MAX_ANSWER_LENGTH) return undefined;

  const text = content.replace(UP_TO_THINKING_END, "");
  if (THINKING_START.test(text)) return undefined;
  const own = OBJECTS.flatMap((pattern) => [...text.matchAll(pattern)])
    .map(([object]) => parseObject(object, field))
    .filter((answer) => answer !== undefined)
    .filter((answer) => !isQuoted(answer));
  // A value outside any whole object may be the judge's real one, in JSON that it broke.
  const strays = fieldValues(text, field).filter((value) => !isInJudgedText(field, value));
  const values = new Set(
    [...own.map((answer) => asText(answer[field])), ...strays].map((value) => value.trim().toLowerCase()),
  );
  return values.size === 1 ? own.at(-1) : undefined;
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

/** `complete` is false where the model was cut off, so that only a whole JSON answer can be trusted. */
export function readVerdict(content: string, prompt: Prompt, complete = true): Verdict | undefined {
  // Some servers encode the JSON twice.
  const decoded = parseJson(content);
  const answer = findAnswer((typeof decoded === "string" ? decoded : content).trim(), prompt, complete);
  const decided = answer && decide(answer[prompt.decision.field], prompt.decision);
  if (!decided) return undefined;
  const { reason, kind } = answer;
  const failure = decided.outcome === "failed" && typeof kind === "string" && shorten(kind.trim(), MAX_KIND_LENGTH);
  return { ...decided, ...(typeof reason === "string" && reason && { reason }), ...(failure && { kind: failure }) };
}
