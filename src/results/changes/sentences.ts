// Holds the sentences of many prompts, each once, and learns which of them are the template's own.
import { isFilledIn, type Line, maskValues, splitSentences, splitValues } from "../../traces/template.ts";
import { findArrivals, MIN_OCCURRENCES, wasAlwaysThere } from "./arrivals.ts";

/** Past this, the sentences that have not recurred are forgotten. They are retrieved text, which has no end. */
const MAX_CHARS = 10_000_000;
/** A value with more spellings than this is filled in. With fewer, its author may have edited it. */
const MAX_SPELLINGS = 3;
/** With more distinct prompts than this, a sentence that only some requests have is taken for retrieved text. */
const MAX_VARIANTS = 8;

export interface Sentence {
  text: string;
  /** The same for all sentences that differ only in their values. */
  masked: string;
  isData: boolean;
  uses: number;
}

/** Its lines, each as its sentences. */
export type Prompt = Sentence[][];

/** Returns a function that gives equal lines one shared object, so that a week of prompts fits in memory. */
export function createPromptReader(): (lines: Line[]) => Prompt {
  const known = new Map<string, Sentence[]>();
  let chars = 0;
  function forgetRare(): void {
    chars = 0;
    for (const [key, line] of known) {
      if (line[0]!.uses > 1) continue;
      known.delete(key);
      line.length = 0;
    }
  }
  return (lines) => {
    if (chars > MAX_CHARS) forgetRare();
    return lines.map(({ text, isData }) => {
      let line = known.get(text);
      if (!line) {
        // The clone keeps a line, which is a substring, from holding its whole prompt in memory.
        const own = structuredClone(text);
        line = splitSentences(own).map((one) => ({ text: one, masked: maskValues(one), isData, uses: 0 }));
        known.set(own, line);
        chars += own.length;
      }
      line[0]!.uses++;
      return line;
    });
  };
}

function listPlaces(prompts: Sentence[][], keyOf: (sentence: Sentence) => string): Map<string, number[]> {
  const all = new Map<string, number[]>();
  for (const [place, sentences] of prompts.entries()) {
    for (const key of new Set(sentences.map(keyOf))) if (!all.get(key)?.push(place)) all.set(key, [place]);
  }
  return all;
}

/** The sentence with an ellipsis for each value that its spellings differ in. */
function blankDifferences(spellings: Set<string>): string {
  const [first, ...others] = [...spellings].map(splitValues);
  return first!.map((piece, index) => (others.every((one) => one[index] === piece) ? piece : "…")).join("");
}

/**
 * Takes prompts in order of time. Gives each one's lines as its template has them, in which all that varies by request
 * is an ellipsis or left out.
 */
export function learnTemplates(prompts: Prompt[]): string[][] {
  const flat = prompts.map((prompt) => prompt.flat());
  const { length } = prompts;
  const [byMask, byText] = [listPlaces(flat, ({ masked }) => masked), listPlaces(flat, ({ text }) => text)];
  const distinct = new Set(flat.flat());
  const spellings = new Map<string, Set<string>>();
  for (const { masked, text } of distinct) spellings.set(masked, (spellings.get(masked) ?? new Set()).add(text));

  const isSteady = new Set([...byMask].flatMap(([masked, places]) => (wasAlwaysThere(places, length) ? masked : [])));
  const hasFewVariants = new Set(flat.map((own) => own.map(({ masked }) => masked).join("\n"))).size <= MAX_VARIANTS;
  // A section whose text came and went is filled in, even if all the requests of one hour had the same.
  const isDataReplaced = [...distinct].some(({ masked, isData }) => {
    const places = byMask.get(masked)!;
    return isData && isSteady.has(masked) && places[0]! > 0 && places.at(-1)! < length - 1;
  });
  function isOwn({ masked, isData }: Sentence): boolean {
    if (isData) return isSteady.has(masked) && !isDataReplaced;
    return isSteady.has(masked) || (hasFewVariants && findArrivals(byMask.get(masked)!).length > 0);
  }

  const blanked = new Map<string, string>();
  function spell({ text, masked }: Sentence): string {
    const all = spellings.get(masked)!;
    const isEdited = (one: string): boolean => {
      const places = byText.get(one)!;
      return places.length > 2 * MIN_OCCURRENCES && wasAlwaysThere(places, length);
    };
    if (all.size <= MAX_SPELLINGS && !isFilledIn(text) && [...all].every(isEdited)) return text;
    return blanked.get(masked) ?? blanked.set(masked, blankDifferences(all)).get(masked)!;
  }
  const own = new Map([...distinct].flatMap((one) => (isOwn(one) ? [[one, spell(one)] as const] : [])));
  return prompts.map((prompt) =>
    prompt.map((line) => line.flatMap((one) => own.get(one) ?? []).join(" ")).filter(Boolean),
  );
}
