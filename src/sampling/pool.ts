import * as crypto from "node:crypto";
import { runChecks } from "../checks/checks.ts";
import type { Interaction, Message, Part } from "../model/interaction.ts";
import {
  AGENT_FAULTS,
  type BrokenReason,
  type CheckCounts,
  type CheckResults,
  CHECKS,
  type Funnel,
  type VersionTraffic,
} from "../model/results.ts";
import { brokenReason } from "../traces/broken.ts";
import { compareText, sumBy } from "../util/collections.ts";
import { asText } from "../util/text.ts";
import { extractSignals, type Signals } from "./signals.ts";
import { hashName } from "./words.ts";

/** Judgeable interactions with the same messages. The one with the smallest trace id speaks for them. */
export interface Unit {
  traceId: string;
  version: string | null;
  copies: number;
  /** The sum of the copies' `itemCount`. */
  items: number;
  signals: Signals;
}

export interface ClosedPool {
  funnel: Omit<Funnel, "picked">;
  checks: CheckCounts;
  brokenExamples: Partial<Record<BrokenReason, string[]>>;
  versions: Required<VersionTraffic>[];
  /** In an order that owes nothing to that of the rows. */
  units: Unit[];
  /** The window's traffic for each item in the pool: above 1 if it was thinned. */
  scale: number;
}

export interface Pool {
  /** Keeps ids, counts and hashes, never content. */
  add(interaction: Interaction): void;
  close(scan: { found: number; traffic: number }): ClosedPool;
}

const EXAMPLES_PER_REASON = 5;

/** A string cut from a larger one would keep all of that alive. Cutting a joined string copies it first. */
const detached = (text: string): string => ` ${text}`.slice(1);

const noChecks = (): CheckCounts =>
  Object.fromEntries(CHECKS.map((check) => [check, { passed: 0, failed: 0, skipped: 0 }])) as CheckCounts;

export function createPool(): Pool {
  const units = new Map<string, Unit>();
  const versions = new Map<string | null, Required<VersionTraffic>>();
  const checks = noChecks();
  const broken: Funnel["broken"] = {};
  const brokenExamples: ClosedPool["brokenExamples"] = {};

  function tallyOf(name: string | null): Required<VersionTraffic> {
    const known = versions.get(name);
    if (known) return known;
    const tally = { version: name && detached(name), traffic: 0, brokenTraffic: 0, faultTraffic: 0, interactions: 0 };
    versions.set(tally.version, tally);
    return tally;
  }

  function addBroken({ traceId, itemCount }: Interaction, reason: BrokenReason, tally: VersionTraffic): void {
    tally.brokenTraffic += itemCount;
    if (AGENT_FAULTS.includes(reason)) tally.faultTraffic += itemCount;
    broken[reason] = (broken[reason] ?? 0) + 1;
    const examples = [...(brokenExamples[reason] ?? []), detached(traceId)];
    brokenExamples[reason] = examples.sort(compareText).slice(0, EXAMPLES_PER_REASON);
  }

  function addJudgeable(interaction: Interaction, results: CheckResults, version: string | null): void {
    const identity = contentFingerprint(interaction);
    const known = units.get(identity);
    const { traceId, itemCount: items } = interaction;
    if (!known) {
      const signals = extractSignals(interaction, results);
      units.set(identity, { traceId: detached(traceId), version, copies: 1, items, signals });
      return;
    }
    known.copies++;
    known.items += items;
    if (traceId < known.traceId)
      Object.assign(known, { traceId: detached(traceId), signals: extractSignals(interaction, results) });
  }

  return {
    add(interaction) {
      const tally = tallyOf(interaction.version ?? null);
      tally.interactions++;
      tally.traffic += interaction.itemCount;
      const results = runChecks(interaction);
      for (const check of CHECKS) checks[check][results[check]]++;
      const reason = brokenReason(interaction);
      if (reason) addBroken(interaction, reason, tally);
      else addJudgeable(interaction, results, tally.version);
    },

    close({ found, traffic }) {
      const tallies = [...versions.values()].sort((a, b) => compareText(a.version ?? "", b.version ?? ""));
      const items = sumBy(tallies, (tally) => tally.traffic);
      const scaled = (amount: number) => (amount * traffic) / items;
      return {
        funnel: {
          found,
          thinned: found - sumBy(tallies, (tally) => tally.interactions),
          broken: inNameOrder(broken),
          duplicates: sumBy(units.values(), (unit) => unit.copies - 1),
          distinct: units.size,
        },
        checks,
        brokenExamples: inNameOrder(brokenExamples),
        versions: tallies.map((tally) => ({
          ...tally,
          traffic: scaled(tally.traffic),
          brokenTraffic: scaled(tally.brokenTraffic),
          faultTraffic: scaled(tally.faultTraffic),
        })),
        units: inFixedOrder([...units.values()]),
        scale: items ? traffic / items : 1,
      };
    },
  };
}

/** By a hash of the trace id, as numbers sort several times as fast as text. */
function inFixedOrder(units: Unit[]): Unit[] {
  const keys = units.map(({ traceId }) => hashName(traceId) >>> 2);
  return [...units.keys()]
    .sort((a, b) => keys[a]! - keys[b]! || compareText(units[a]!.traceId, units[b]!.traceId))
    .map((place) => units[place]!);
}

const inNameOrder = <T>(byReason: Partial<Record<BrokenReason, T>>): Partial<Record<BrokenReason, T>> =>
  Object.fromEntries(Object.entries(byReason).sort(([a], [b]) => compareText(a, b)));

/** Led by its length, so that no text can pass for two. */
const field = (text: string): string => `${text.length}:${text}`;

function contentOf(part: Part): string {
  switch (part.type) {
    case "text":
      return `t${field(part.text)}`;
    case "tool_call":
      return `c${field(part.name)}${field(asText(part.arguments))}`;
    case "tool_result":
      return `r${field(asText(part.result))}`;
  }
}

function transcriptOf(messages: Message[]): string {
  let transcript = "";
  for (const { role, parts } of messages) {
    transcript += `<${role}>`;
    for (const part of parts) transcript += contentOf(part);
  }
  return transcript;
}

/** The one-shot `hash` takes half the time, but came only with Node 20.12. */
const sha256 = (text: string): string =>
  crypto.hash?.("sha256", text, "base64") ?? crypto.createHash("sha256").update(text).digest("base64");

/** Equal for interactions of one version with the same messages, ids aside. */
export const contentFingerprint = ({ version = "", query, response }: Interaction): string =>
  sha256(`${field(version)}${transcriptOf(query)}|${transcriptOf(response)}`);
