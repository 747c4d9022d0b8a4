import { drawSample } from "../../src/sampling/draw.ts";
import { createPool } from "../../src/sampling/pool.ts";
import { seededNumbers } from "../../src/sampling/random.ts";
import { anInteraction } from "../support/builders.ts";

export const range = (length) => Array.from({ length }, (_, i) => i);

export function seededRandom(seed) {
  const next = seededNumbers(seed, 200_000);
  const oneOf = (values) => values[Math.floor(next() * values.length)];
  const randomWord = (alphabet, length) =>
    range(length)
      .map(() => oneOf(alphabet))
      .join("");
  return { next, oneOf, randomWord };
}

export const LATIN = "abcdefghijklmnopqrstuvwxyz".split("");
export const lettersFrom = (first, count) => range(count).map((i) => String.fromCodePoint(first + i));

/** Made-up requests in a made-up language. Each subject has words of its own, and the first are by far the commonest. */
export function requests({
  count = 1500,
  subjects = 20,
  alphabet = LATIN,
  wordLength = 6,
  space = " ",
  seed = "1",
} = {}) {
  const language = seededRandom("language");
  const words = (amount) => range(amount).map(() => language.randomWord(alphabet, wordLength));
  const grammar = words(12);
  const vocabularies = range(subjects).map(() => words(7));
  const { next, oneOf } = seededRandom(seed);
  return range(count).map((i) => {
    const subject = i < 3 * subjects ? i % subjects : Math.floor(next() ** 3 * 4);
    const text = range(8).map((index) => oneOf(index % 2 ? vocabularies[subject] : grammar));
    return { subject, userText: text.join(space) };
  });
}

export const makeInteractions = (rows) => rows.map((row, n) => anInteraction({ n, ...row }));

export function makePool(interactions, scan = {}) {
  const pool = createPool();
  for (const interaction of interactions) pool.add(interaction);
  const traffic = interactions.reduce((sum, one) => sum + one.itemCount, 0);
  return pool.close({ found: interactions.length, traffic, ...scan });
}

export const draw = (pool, options = {}) =>
  drawSample(pool, { budget: 20, randomShare: 0, seed: "1", memory: [], ...options });

export const getRowIndex = (pick) => Number.parseInt(pick.traceId, 16);

/** The rows that the sampler picks. */
export const sampleRows = (rows, options) =>
  draw(makePool(makeInteractions(rows)), options).map((pick) => rows[getRowIndex(pick)]);

export const countSubjects = (rows) => new Set(rows.flatMap((row) => row.subject ?? [])).size;
