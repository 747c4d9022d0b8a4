import type { Interaction } from "../model/interaction.ts";
import { type CheckResults, CHECKS } from "../model/results.ts";
import { mix } from "./random.ts";
import { findWords, fold, hashName, getOverlap, type Words } from "./words.ts";

/**
 * What an interaction is about, as hashes: the user's words in order, then the agent's actions (tools called and checks
 * failed). Many interactions share one block, because allocating an array for each would cost more than hashing.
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

export const isAction = (signal: number): boolean => signal < 0;

/** Keeps the last two bits of the hash, so that `getOverlap` works on the signal too. */
const toWordSignal = (hash: number): number => ((mix(hash) >>> 3) << 2) | getOverlap(hash);
const hashAction = (action: string): number => ~(toWordSignal(hashName(action)) | 3);

function listActions({ toolCalls }: Interaction, checks: CheckResults): string[] {
  const failed = CHECKS.filter((check) => checks[check] === "failed");
  return [...toolCalls.map(({ name }) => `tool:${name}`), ...failed.map((check) => `failed:${check}`)];
}

const wordBuffer: Words = { hashes: [] };
let block = new Int32Array(BLOCK_SIGNALS);
let used = 0;

function reserve(count: number, length: number): Signals {
  if (used + count > block.length) {
    block = new Int32Array(BLOCK_SIGNALS);
    used = 0;
  }
  return { block, start: used, end: (used += count), length };
}

function sampleLongText(length: number, actions: number[]): Signals {
  const all = new Set([...wordBuffer.hashes.slice(0, length).map(toWordSignal), ...actions]);
  const kept = Int32Array.from(all).sort().subarray(0, MAX_SIGNALS);
  const signals = reserve(kept.length, length);
  signals.block.set(kept, signals.start);
  return signals;
}

const NO_ACTIONS: number[] = [];

export function extractSignals(interaction: Interaction, checks: CheckResults): Signals {
  const length = findWords(fold(interaction.userText), wordBuffer);
  const actions = interaction.toolCalls.length > 0 ? listActions(interaction, checks).map(hashAction) : NO_ACTIONS;
  if (length + actions.length > MAX_SIGNALS) return sampleLongText(length, actions);
  const signals = reserve(length + actions.length, length);
  const { block, start } = signals;
  const { hashes } = wordBuffer;
  for (let i = 0; i < length; i++) block[start + i] = toWordSignal(hashes[i]!);
  if (actions.length > 0) block.set(actions, start + length);
  return signals;
}

export const getHashes = ({ block, start, end }: Signals): Int32Array => block.subarray(start, end);

export interface TextRange {
  start: number;
  end: number;
}

/** A signal comes from an action's name, or from the first occurrence of a word in the folded text. */
type SignalSource = string | TextRange;

/** Returns the source of each of an interaction's signals, in the same order as the signals. */
export function findSignalSources(interaction: Interaction, checks: CheckResults): SignalSource[] {
  const sources = new Map<number, SignalSource>(
    listActions(interaction, checks).map((action) => [hashAction(action), action]),
  );
  const hashes: number[] = [];
  const offsets: number[] = [];
  findWords(fold(interaction.userText), { hashes, offsets });
  for (let i = hashes.length - 1; i >= 0; i--) {
    sources.set(toWordSignal(hashes[i]!), { start: offsets[2 * i]!, end: offsets[2 * i + 1]! });
  }
  return Array.from(getHashes(extractSignals(interaction, checks)), (hash) => sources.get(hash)!);
}
