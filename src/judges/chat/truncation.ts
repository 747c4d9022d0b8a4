// Ollama drops the start of a prompt that is too long, our question included, and answers as if it had read it all. It
// then reports the same number of prompt tokens however long the prompt was: half its context plus two, or in older
// versions the whole context. A count that looks too low is therefore tested, by sending a slightly longer prompt.
import type { Prompt } from "./request.ts";

/** No model's context is smaller, so a lower count is not that of a prompt which was cut to fit. */
const SMALLEST_CONTEXT = 500;
/** A count is suspect under this share of what the endpoint's other calls predict. */
const SUSPECT_SHARE = 0.75;
/** Most contexts are a power of two, so a smaller shortfall makes a count near one suspect. */
const SUSPECT_SHARE_IF_ROUND = 0.9;
const CALLS_REMEMBERED = 25;
const PADDING = `\n${"Now answer. ".repeat(8)}`;

/** Words, numbers and runs of punctuation, split about as coarsely as any tokenizer splits them. */
const PIECE = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]{1,2}|[\p{L}\p{M}]{1,8}|\p{N}{1,3}|[^\s\p{L}\p{N}]+|\n+/gu;

export const countPieces = ({ system, user }: Pick<Prompt, "system" | "user">): number =>
  (system + user).match(PIECE)?.length ?? 1;

const isRound = (count: number): boolean => Math.abs(count - 2 ** Math.round(Math.log2(count))) <= 2;

/** Learns one endpoint's tokens for each piece of text, and the counts at which it has cut prompts. */
export function createTruncationDetector() {
  const rates: number[] = [];
  const cutAt = new Set<number>();
  const usualRate = (): number => rates.toSorted((a, b) => a - b)[Math.floor(rates.length / 2)] ?? 1;

  return {
    /** `recount` pays for another call and gives its prompt tokens, or `undefined` if it fails. */
    async check(prompt: Prompt, count: number, recount: (longer: Prompt) => Promise<number | undefined>) {
      // With two bytes to a token, both calls fit in what was reserved for the first. A cut prompt has many more.
      if (count < SMALLEST_CONTEXT || 2 * count > Buffer.byteLength(prompt.system + prompt.user)) return false;
      const rate = count / countPieces(prompt);
      const isLow = rate < usualRate() * (isRound(count) ? SUSPECT_SHARE_IF_ROUND : SUSPECT_SHARE);
      if (isLow && cutAt.has(count)) return true;
      if (isLow || cutAt.has(count)) {
        const second = await recount({ ...prompt, user: prompt.user + PADDING });
        if (second === count) cutAt.add(count);
        if (second === count || second === undefined) return true;
      }
      if (rates.push(rate) > CALLS_REMEMBERED) rates.shift();
      return false;
    },
  };
}
