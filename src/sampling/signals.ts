import type { Interaction } from "../model/interaction.ts";
import { type CheckResults, CHECKS } from "../model/results.ts";
import { mix } from "./random.ts";
import { findWords, fold, hashName, overlapOf, type Words } from "./words.ts";

/**
 * What an interaction is about, as hashes: the user's words in their order, then the agent's deeds (tools called and
 * checks failed). They lie in a block shared with others, as an array for each would cost more than finding its words.
 */
export interface Signals {
  block: Int32Array;
  start: number;
  end: number;
  /** The length of the user's text in words, repeats included. */
  length: number;
}

/** A longer text keeps its smallest hashes, which is a fair sample of its words. */
const MAX_SIGNALS = 2048;
const BLOCK_SIGNALS = 2 ** 16;

export const isDeed = (signal: number): boolean => signal < 0;

/** Keeps the last two bits, so that `overlapOf` holds for a word's signal as for its hash. */
const wordSignal = (hash: number): number => ((mix(hash) >>> 3) << 2) | overlapOf(hash);
const deedSignal = (deed: string): number => ~(wordSignal(hashName(deed)) | 3);

function deedsOf({ toolCalls }: Interaction, checks: CheckResults): string[] {
  const failed = CHECKS.filter((check) => checks[check] === "failed");
  return [...toolCalls.map(({ name }) => `tool:${name}`), ...failed.map((check) => `failed:${check}`)];
}

const found: Words = { hashes: [] };
let block = new Int32Array(BLOCK_SIGNALS);
let used = 0;

function reserve(count: number, length: number): Signals {
  if (used + count > block.length) {
    block = new Int32Array(BLOCK_SIGNALS);
    used = 0;
  }
  return { block, start: used, end: (used += count), length };
}

function ofLongText(length: number, deeds: number[]): Signals {
  const all = new Set([...found.hashes.slice(0, length).map(wordSignal), ...deeds]);
  const kept = Int32Array.from(all).sort().subarray(0, MAX_SIGNALS);
  const signals = reserve(kept.length, length);
  signals.block.set(kept, signals.start);
  return signals;
}

const NO_DEEDS: number[] = [];

export function extractSignals(interaction: Interaction, checks: CheckResults): Signals {
  const length = findWords(fold(interaction.userText), found);
  const deeds = interaction.toolCalls.length > 0 ? deedsOf(interaction, checks).map(deedSignal) : NO_DEEDS;
  if (length + deeds.length > MAX_SIGNALS) return ofLongText(length, deeds);
  const signals = reserve(length + deeds.length, length);
  const { block, start } = signals;
  const { hashes } = found;
  for (let i = 0; i < length; i++) block[start + i] = wordSignal(hashes[i]!);
  if (deeds.length > 0) block.set(deeds, start + length);
  return signals;
}

export const hashesOf = ({ block, start, end }: Signals): Int32Array => block.subarray(start, end);

export interface Stretch {
  start: number;
  end: number;
}

/** A deed's name, or where a word first lies in the folded text. */
type Source = string | Stretch;

/** What lies behind each of an interaction's signals, in the order of their hashes. */
export function sourcesOf(interaction: Interaction, checks: CheckResults): Source[] {
  const sources = new Map<number, Source>(deedsOf(interaction, checks).map((deed) => [deedSignal(deed), deed]));
  const hashes: number[] = [];
  const places: number[] = [];
  findWords(fold(interaction.userText), { hashes, places });
  for (let i = hashes.length - 1; i >= 0; i--) {
    sources.set(wordSignal(hashes[i]!), { start: places[2 * i]!, end: places[2 * i + 1]! });
  }
  return Array.from(hashesOf(extractSignals(interaction, checks)), (hash) => sources.get(hash)!);
}
