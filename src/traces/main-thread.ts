// Tells the user's exchange from the app's own model calls, such as one that makes a chat's title, and from the other
// requests that one open span may hold.
import { isText, joinText } from "./formats/messages.ts";
import type { Span } from "./span.ts";
import { getClosingText, getUserText, isSystem, isUser, PROGRAM_DELAY_MS, type Thread } from "./threads.ts";

const getAnswer = ({ steps }: Thread): string => joinText(getClosingText(steps)).trim();
const getRequest = ({ query }: Thread): string => getUserText(query).trim();
const getStart = ({ exchanges }: Thread): number => exchanges[0]!.span.startedAt;
const getEnd = ({ exchanges }: Thread): number => exchanges.at(-1)!.span.endedAt;
const hasFailed = ({ exchanges }: Thread): boolean => exchanges.at(-1)!.span.failed;
const getInstructions = ({ exchanges, query }: Thread): string =>
  joinText([...exchanges[0]!.instructions.messages, ...query.filter(isSystem)].flatMap(({ parts }) => parts));

/** Whether `later` has the request of `earlier` in its history. */
const replays = (later: Thread, earlier: Thread): boolean =>
  later.query
    .filter(isUser)
    .slice(0, -1)
    .some(({ parts }) => joinText(parts.filter(isText)).trim() === getRequest(earlier));

/** An app may quote only the start of a long text. */
const QUOTED_CHARS = 100;

/** Text for a person has a sentence or more than a few words. A label, a title and JSON do not. */
const isProse = (text: string): boolean =>
  !/^([[{]|```json)/.test(text) && /[.!?。！？]|(\S\s+\S+){6}/.test(text.slice(0, 1000));

/** The point in "2.5", "example.com", "St. Gallen" or "U.S. law" ends no sentence. */
const SENTENCE_END = /[。！]|!\s|(?<!\b\p{Lu}\p{Ll}{0,2}|\.\p{L}|\bvs)\.\s/u;
const isOneQuestion = (text: string): boolean => /[?？]$/.test(text) && !SENTENCE_END.test(text);

/**
 * Whether `later` is the app's own work on the exchange of `main`. It quotes an exchange that has been answered, with
 * nothing looked up since, and it either makes something that is no prose or is given the answer to work on.
 */
function isAside(later: Thread, main: Thread, lookups: Span[]): boolean {
  const answer = getAnswer(main);
  if (!isProse(answer) || hasFailed(later) || later.steps.some(({ type }) => type === "tool_result")) return false;
  if (lookups.some(({ startedAt }) => startedAt >= getEnd(main) && startedAt <= getStart(later))) return false;
  const prompt = getInstructions(later) + getRequest(later);
  const quotes = (text: string): boolean => text !== "" && prompt.includes(text.slice(0, QUOTED_CHARS));
  const isSoon = getStart(later) - getEnd(main) < PROGRAM_DELAY_MS;
  const isOtherRole = getInstructions(later) !== getInstructions(main);
  // A request that the app has wrapped in a template ends on the user's own words, after a label.
  const words = /[^\n:]*$/.exec(getRequest(main).slice(-1000))![0].trim();
  if (!isProse(getAnswer(later)) && (isSoon || isOtherRole))
    return quotes(words) || quotes(answer) || replays(later, main);
  // A question in place of an answer is the user's request, rewritten for the next call.
  return (quotes(answer) && !isOneQuestion(answer)) || (replays(later, main) && isSoon && isOtherRole);
}

const REWRITING =
  /\b(translat|polish|re-?writ|rephras|reword|paraphras|proofread|revis(?!it)|refin(?!anc)|improv|tradu[cizt]|reformul)|übersetz|vertaal|перевед|翻译|翻譯|翻訳|润色|번역/i;
const OTHER_WORK =
  /\b(summar|title|suggest|follow-up|memor|moderat|evaluat|classif|score|verdict|violat|(un)?safe\b|search quer)/i;
/** Before a word of `REWRITING`, one of these asks what to improve. After it, it gives the advice to follow. */
const CRITICISM = /\b(feedback|criti[cq]|review|check|verif|assess|judge|grade|rate\b|whether)/i;

/** The share of their words that two texts have in common. */
function measureOverlap(...texts: [string, string]): number {
  const [a, b] = texts.map((text) => new Set(text.toLowerCase().match(/[\p{L}\p{N}]+/gu)));
  return (2 * [...a!].filter((word) => b!.has(word)).length) / (a!.size + b!.size);
}

/** Whether an aside gives the answer again: in nearly the same words, or because it is told to translate or polish it. */
function isRewrite(aside: Thread, main: Thread): boolean {
  const [draft, text, instructions] = [getAnswer(main), getAnswer(aside), getInstructions(aside)];
  // Chinese takes about a quarter of the characters of English.
  if (!isProse(text) || text.length < draft.length / 5) return false;
  const prompt = `${instructions === getInstructions(main) ? "" : instructions}\n${getRequest(aside)}`;
  const task = prompt.replace(draft, "").replace(getRequest(main), "");
  const at = task.search(REWRITING);
  const isAsked = at >= 0 && !CRITICISM.test(task.slice(0, at));
  return !OTHER_WORK.test(task) && (isAsked || measureOverlap(draft, text) >= 0.7);
}

/** Joins a call that rewrites an answer to the thread of its draft, because the user read the new text. */
export function joinRewrites(threads: Thread[], outer: Thread | undefined, lookups: Span[]): Thread[] {
  const joined = threads.slice(0, 1);
  let at = 0;
  for (const later of threads.slice(1)) {
    const main = joined[at]!;
    const answer = getAnswer(later);
    if (!isAside(later, main, lookups)) at = joined.push(later) - 1;
    else if (!(outer && isProse(answer) && answer === getAnswer(outer)) && !isRewrite(later, main)) joined.push(later);
    else {
      const exchanges = [...joined.splice(at), later].flatMap((thread) => thread.exchanges);
      const steps = [...main.steps.slice(0, -getClosingText(main.steps).length), ...getClosingText(later.steps)];
      joined.push({ ...main, exchanges, steps });
    }
  }
  return joined;
}

/** The thread that gave the answer which the `outer` level records, or else the last that is not the app's own. */
export function chooseThread(threads: Thread[], outer: Thread | undefined, lookups: Span[]): Thread {
  if (threads.length === 1) return threads[0]!;
  const answer = outer && getAnswer(outer);
  return (
    (answer ? threads.findLast((thread) => getAnswer(thread) === answer) : undefined) ??
    threads.reduce((main, later) => (isAside(later, main, lookups) ? main : later))
  );
}

/** The end of a request that another follows in the same span. */
export interface RequestEnd {
  at: number;
  failed: boolean;
}

/**
 * Finds where one request ends and the next begins: under the same instructions, the user says something else. If the
 * outer level names a request, that is trusted unless it would hide a crash.
 */
export function findRequestEnds(threads: Thread[], outer: Thread | undefined, lookups: Span[]): RequestEnd[] {
  const ends: RequestEnd[] = [];
  let [main, isCertain] = [threads[0]!, false];
  for (const [i, next] of threads.entries()) {
    if (i === 0 || isAside(next, main, lookups)) continue;
    const [before, after, instructions] = [getRequest(main), getRequest(next), getInstructions(main)];
    const isFollowUp = replays(next, main);
    const isOther = isFollowUp || !(before.includes(after) || after.includes(before));
    const at = Math.min(getEnd(threads[i - 1]!), getStart(next));
    const failed = hasFailed(main);
    if (isOther && instructions === getInstructions(next) && (failed || getAnswer(main)) && at > getStart(main)) {
      ends.push({ at, failed });
      // The steps of a chain may all lack instructions, and follow each other at once.
      isCertain ||= isFollowUp || instructions !== "" || getStart(next) - at >= PROGRAM_DELAY_MS;
    }
    main = next;
  }
  if (!outer?.query.length) return isCertain || ends.some(({ failed }) => failed) ? ends : [];
  const isNamed = threads.some((thread) => getRequest(thread) === getRequest(outer));
  return isNamed && ends.some(({ failed }) => failed) ? ends : [];
}
