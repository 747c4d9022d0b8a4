// Collects a window's interactions: counts them, sets the broken ones aside, and merges duplicates into units.
import * as crypto from "node:crypto";
import { type CheckedInteraction, type Checker, createChecker } from "../checks/checker.ts";
import { addOutcomes, type CheckSums, createCheckSums, scoreChecks } from "../checks/scores.ts";
import { type Interaction, interactionKey, type Message, type Part } from "../model/interaction.ts";
import {
  AGENT_FAULTS,
  TOO_LONG,
  type BrokenReason,
  type CheckCounts,
  type CheckResults,
  type CheckScores,
  type Funnel,
  type VersionTraffic,
} from "../model/results.ts";
import { brokenReason } from "../traces/broken.ts";
import { compareText, mapValues, sumBy } from "../util/collections.ts";
import { asText } from "../util/text.ts";
import { extractSignals, type Signals } from "./signals.ts";
import { hashName } from "./words.ts";

/** A group of judgeable interactions with the same messages. The one with the smallest key represents it, a disliked one first. */
export interface Unit {
  traceId: string;
  key?: string;
  version: string | null;
  copies: number;
  /** The sum of the copies' `itemCount`. */
  items: number;
  signals: Signals;
  disliked?: boolean;
}

export interface ClosedPool {
  funnel: Omit<Funnel, "picked">;
  checks: CheckCounts;
  checkScores: CheckScores;
  brokenExamples: Partial<Record<BrokenReason, string[]>>;
  versions: Required<Omit<VersionTraffic, "symptoms">>[];
  /** The order of the units does not depend on the order in which the interactions were added. */
  units: Unit[];
  /** The window's traffic divided by the pool's. It is above 1 if the pool was thinned. */
  scale: number;
}

/** What the pool made of an interaction. It has a `unit` unless it is broken. */
export interface Placement {
  checked: CheckedInteraction;
  reason: BrokenReason | undefined;
  /** A hash of its conversation's id. */
  conversation: number | undefined;
  unit: Unit | undefined;
}

export interface Pool {
  /** Keeps ids, counts and hashes, never content. */
  add(interaction: Interaction, disliked?: boolean): Placement;
  close(scan: { found: number; traffic: number; resumed?: number }): ClosedPool;
}

const EXAMPLES_PER_REASON = 5;

/** In V8 a substring keeps its whole parent string alive. Concatenating and then slicing forces a copy. */
const copyString = (text: string): string => ` ${text}`.slice(1);

type VersionTally = Required<Omit<VersionTraffic, "checkScores" | "symptoms">> & { sums: CheckSums };

export function createPool(checker: Checker = createChecker()): Pool {
  const units = new Map<string, Unit>();
  const versions = new Map<string | null, VersionTally>();
  const broken: Funnel["broken"] = {};
  const brokenExamples: ClosedPool["brokenExamples"] = {};

  function getTally(name: string | null): VersionTally {
    const known = versions.get(name);
    if (known) return known;
    const tally = {
      version: name && copyString(name),
      traffic: 0,
      brokenTraffic: 0,
      faultTraffic: 0,
      tooLongTraffic: 0,
      interactions: 0,
      sums: createCheckSums(checker),
    };
    versions.set(tally.version, tally);
    return tally;
  }

  function addBroken({ traceId, itemCount }: Interaction, reason: BrokenReason, tally: VersionTraffic): void {
    tally.brokenTraffic += itemCount;
    if (AGENT_FAULTS.includes(reason)) tally.faultTraffic += itemCount;
    if (TOO_LONG.includes(reason)) tally.tooLongTraffic = (tally.tooLongTraffic ?? 0) + itemCount;
    broken[reason] = (broken[reason] ?? 0) + 1;
    const examples = [...new Set(brokenExamples[reason]).add(copyString(traceId))];
    brokenExamples[reason] = examples.sort(compareText).slice(0, EXAMPLES_PER_REASON);
  }

  function addJudgeable(
    interaction: Interaction,
    results: CheckResults,
    version: string | null,
    disliked: boolean,
  ): Unit {
    const fingerprint = contentFingerprint(interaction);
    const known = units.get(fingerprint);
    const { traceId, key, itemCount: items } = interaction;
    if (!known) {
      const signals = extractSignals(interaction, results);
      const unit = {
        traceId: copyString(traceId),
        key,
        version,
        copies: 1,
        items,
        signals,
        ...(disliked && { disliked }),
      };
      units.set(fingerprint, unit);
      return unit;
    }
    known.copies++;
    known.items += items;
    if (disliked === Boolean(known.disliked) ? interactionKey(interaction) < interactionKey(known) : disliked)
      Object.assign(known, { traceId: copyString(traceId), key, signals: extractSignals(interaction, results) });
    if (disliked) known.disliked = true;
    return known;
  }

  return {
    add(interaction, disliked = false) {
      const tally = getTally(interaction.version ?? null);
      tally.interactions++;
      tally.traffic += interaction.itemCount;
      const checked = checker.run(interaction);
      const { itemCount, conversationId } = interaction;
      const conversation = conversationId === undefined ? undefined : hashName(conversationId);
      addOutcomes(tally.sums, checked, itemCount, conversation);
      const reason = brokenReason(interaction);
      if (reason) addBroken(interaction, reason, tally);
      const unit = reason ? undefined : addJudgeable(interaction, checked.outcomes, tally.version, disliked);
      return { checked, reason, conversation, unit };
    },

    close({ found, traffic, resumed }) {
      const tallies = [...versions.values()].sort((a, b) => compareText(a.version ?? "", b.version ?? ""));
      const items = sumBy(tallies, (tally) => tally.traffic);
      const scaled = (amount: number) => (amount * traffic) / items;
      const scale = items ? traffic / items : 1;
      const interactions = sumBy(tallies, (tally) => tally.interactions);
      const checkScores = scoreChecks(
        checker,
        tallies.map(({ sums }) => sums),
        scale,
      );
      return {
        funnel: {
          found,
          ...(resumed !== undefined && { resumed }),
          thinned: found - interactions,
          broken: sortKeys(broken),
          duplicates: sumBy(units.values(), (unit) => unit.copies - 1),
          distinct: units.size,
        },
        checks: mapValues(checkScores, ({ passed, failed }) => ({
          passed,
          failed,
          skipped: interactions - passed - failed,
        })),
        checkScores,
        brokenExamples: sortKeys(brokenExamples),
        versions: tallies.map(({ sums, ...tally }) => ({
          ...tally,
          traffic: scaled(tally.traffic),
          brokenTraffic: scaled(tally.brokenTraffic),
          faultTraffic: scaled(tally.faultTraffic),
          tooLongTraffic: scaled(tally.tooLongTraffic),
          checkScores: scoreChecks(checker, [sums], scale),
        })),
        units: sortByIdHash([...units.values()]),
        scale,
      };
    },
  };
}

/** Sorts by a hash of the key, because numbers sort several times faster than text. */
function sortByIdHash(units: Unit[]): Unit[] {
  const keys = units.map((unit) => hashName(interactionKey(unit)) >>> 2);
  return [...units.keys()]
    .sort((a, b) => keys[a]! - keys[b]! || compareText(interactionKey(units[a]!), interactionKey(units[b]!)))
    .map((index) => units[index]!);
}

const sortKeys = <T>(byReason: Partial<Record<BrokenReason, T>>): Partial<Record<BrokenReason, T>> =>
  Object.fromEntries(Object.entries(byReason).sort(([a], [b]) => compareText(a, b)));

/** The length prefix keeps the boundaries between texts unambiguous. */
const withLength = (text: string): string => `${text.length}:${text}`;

function serializePart(part: Part): string {
  switch (part.type) {
    case "text":
      return `t${withLength(part.text)}`;
    case "tool_call":
      return `c${withLength(part.name)}${withLength(asText(part.arguments))}`;
    case "tool_result":
      return `r${withLength(asText(part.result))}`;
  }
}

function serializeMessages(messages: Message[]): string {
  let transcript = "";
  for (const { role, parts } of messages) {
    transcript += `<${role}>`;
    for (const part of parts) transcript += serializePart(part);
  }
  return transcript;
}

/** The one-shot `hash` takes half the time, but needs Node 20.12. */
const sha256 = (text: string): string =>
  crypto.hash?.("sha256", text, "base64") ?? crypto.createHash("sha256").update(text).digest("base64");

/** Two interactions have the same fingerprint if their version, messages and context are equal, ignoring ids. */
export const contentFingerprint = ({ version = "", query, response, context }: Interaction): string =>
  sha256(
    `${withLength(version)}${serializeMessages(query)}|${serializeMessages(response)}${context?.map(withLength).join("") ?? ""}`,
  );
