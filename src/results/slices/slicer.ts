// Counts a pool by the values of each dimension. Which values are the busiest is known only at the end, so it keeps a
// few numbers for each interaction until then, and the result does not depend on their order.
import type { CheckedInteraction, Checker } from "../../checks/checker.ts";
import { listBlamelessTools } from "../../checks/checks.ts";
import { addOutcomes, createCheckSums, scoreChecks } from "../../checks/scores.ts";
import type { Agent } from "../../config/agent.ts";
import { type Dimensions, NO_VALUE, OTHER_VALUES, type Performance, type Shares } from "../../model/dimensions.ts";
import { type Interaction, interactionKey } from "../../model/interaction.ts";
import {
  AGENT_FAULTS,
  type BrokenReason,
  type SliceSummary,
  type SliceTraffic,
  TOO_LONG,
} from "../../model/results.ts";
import type { Placement, Unit } from "../../sampling/pool.ts";
import { createPerformanceMeter, type Measurement, roundFigure } from "../../stats/performance.ts";
import { compareText, mapValues, sumBy } from "../../util/collections.ts";
import { percent } from "../../util/text.ts";
import { listValues } from "../where.ts";
import { roundRate } from "./score.ts";

const MAX_VALUES = 20;
/** Where the values do not all fit, one with a smaller share is pooled, as those of an id would all be. */
const MIN_SHARE = 0.002;
/** A slice is divided by this many of the busiest versions, so that versions can be compared within it. */
const MAX_VERSIONS = 4;

/** A value with one of these names is always pooled. A stored document would lose the key `__proto__`. */
const UNLISTED = [OTHER_VALUES, "__proto__"];

function findBusiest(traffic: Map<string, number>, total: number, most = MAX_VALUES): Set<string> {
  const least = traffic.size > most ? total * MIN_SHARE : 0;
  const candidates: [string, number][] = [];
  for (const entry of traffic) if (entry[1] >= least && !UNLISTED.includes(entry[0])) candidates.push(entry);
  candidates.sort(([a, ofA], [b, ofB]) => ofB - ofA || compareText(a, b));
  return new Set(candidates.slice(0, most).map(([value]) => value));
}

const addTo = (traffic: Map<string, number>, value: string, amount: number) =>
  traffic.set(value, (traffic.get(value) ?? 0) + amount);

interface Outcome {
  checked: CheckedInteraction;
  reason: BrokenReason | undefined;
  /** By failed check, the tools that were called and are not to blame. */
  blameless: Map<string, string[]> | undefined;
}

interface Row extends Measurement {
  /** Interactions with the same dimensions, or the same outcomes, share one object. */
  group: Group;
  outcome: Outcome;
  conversation: number | undefined;
  unit: Unit | undefined;
}

interface Group {
  /** The dimensions as JSON, which takes the least memory where every interaction has values of its own. */
  json: string;
  traffic: number;
  /** The rows of each slice that it is in, while the slices are counted. */
  slices?: Row[][];
}

const readValues = ({ json }: Group, name: string): string[] =>
  listValues({ dimensions: JSON.parse(json) as Dimensions }, name);

/** Compares one level deep, so two lists never count as the same. */
function isSame(a: Record<string, unknown>, b: Record<string, unknown>): boolean {
  for (const key in a) if (a[key] !== b[key]) return false;
  for (const key in b) if (!(key in a)) return false;
  return true;
}

const isSameCheck = (a: CheckedInteraction, b: CheckedInteraction): boolean =>
  a.errored.length + b.errored.length === 0 && isSame(a.outcomes, b.outcomes);

export interface SlicedPool extends Performance {
  dimensions: Record<string, Record<string, SliceSummary>>;
}

/** Says which of the agent's `dimensions` and `prices` found nothing to apply to. */
export function listSliceNotes(
  agent: Pick<Agent, "dimensions" | "prices">,
  { dimensions, usage, cost }: SlicedPool,
): string[] {
  const notes = Object.entries(agent.dimensions ?? {})
    .filter(([name]) => Object.keys(dimensions[name] ?? {}).join() === NO_VALUE)
    .map(
      ([name, key]) =>
        `No trace has the attribute ${key}, so the dimension ${name} is empty. Of a resource's attributes, ` +
        "Application Insights keeps only service.name, service.version and service.instance.id.",
    );
  const unpriced = agent.prices && usage ? 1 - (cost?.traffic ?? 0) / usage.traffic : 0;
  const models = Object.keys(dimensions.model ?? {}).join(", ");
  const note = `${percent(unpriced)} of the traffic has no cost, as it used a model that prices does not list. Seen: ${models}.`;
  return unpriced > 0 ? [...notes, note] : notes;
}

export type Slicer = ReturnType<typeof createSlicer>;

export function createSlicer(checker: Checker, names: string[]) {
  const groups = new Map<string, Group>();
  const outcomes = new Map<string, Outcome>();
  const rows: Row[] = [];
  let lastValues = {};

  function findGroup(values: object): Group {
    const json = JSON.stringify(values);
    return groups.get(json) ?? groups.set(json, { json, traffic: 0, slices: undefined }).get(json)!;
  }

  function findOutcome(outcome: Outcome): Outcome {
    const { checked, reason, blameless = [] } = outcome;
    let key = `${reason} ${checked.errored.join()} ${JSON.stringify([...blameless])} `;
    for (const { name } of checker.checks) key += checked.outcomes[name]![0];
    return outcomes.get(key) ?? outcomes.set(key, outcome).get(key)!;
  }

  /** `tool` is the slice's value, if it is a slice of that dimension. */
  function measure(own: Row[], scale: number, tool?: string): SliceTraffic {
    const [sums, meter] = [createCheckSums(checker), createPerformanceMeter()];
    let [traffic, broken, faults, tooLong] = [0, 0, 0, 0];
    for (const row of own) {
      const { checked, reason } = row.outcome;
      traffic += row.weight;
      if (reason) broken += row.weight;
      if (reason && AGENT_FAULTS.includes(reason)) faults += row.weight;
      if (reason && TOO_LONG.includes(reason)) tooLong += row.weight;
      addOutcomes(sums, checked, row.weight, row.conversation);
      meter.add(row);
    }
    const checks = Object.entries(scoreChecks(checker, [sums], scale)).flatMap(([name, score]) => {
      const { passed, failed, errored, passRate } = score;
      const others = tool ? own.filter(({ outcome }) => outcome.blameless?.get(name)?.includes(tool)).length : 0;
      const counts = {
        passed,
        failed,
        skipped: own.length - passed - failed,
        ...(errored > 0 && { errored }),
        ...(others > 0 && { failedInOtherTools: others }),
      };
      return passRate || errored > 0 ? [[name, { ...counts, passRate: roundRate(passRate) }] as const] : [];
    });
    return {
      traffic: traffic * scale,
      brokenTraffic: broken * scale,
      faultTraffic: faults * scale,
      ...(tooLong > 0 && { tooLongTraffic: tooLong * scale }),
      interactions: own.length,
      checks: Object.fromEntries(checks),
      ...meter.read(scale),
    };
  }

  /** Divides rows among the busiest values of a dimension and the rest, busiest first. */
  function divide(own: Row[], name: string, most?: number): [string, Row[]][] {
    const only = groups.size === 1 && own.length > 0 ? readValues(own[0]!.group, name) : [];
    if (only.length === 1 && !UNLISTED.includes(only[0]!)) return [[only[0]!, own]];
    const present = new Set<Group>();
    let previous: Group | undefined;
    for (const { group, weight } of own) {
      if (group !== previous && !present.has(group)) {
        present.add(group);
        group.traffic = 0;
      }
      previous = group;
      group.traffic += weight;
    }
    const traffic = new Map<string, number>();
    for (const group of present) for (const value of readValues(group, name)) addTo(traffic, value, group.traffic);
    const total = sumBy(present, (group) => group.traffic);
    const slices = new Map([...findBusiest(traffic, total, most), OTHER_VALUES].map((value) => [value, [] as Row[]]));
    const onlyOther = [slices.get(OTHER_VALUES)!];
    for (const group of present) {
      const values = readValues(group, name);
      group.slices = values.some((value) => slices.has(value))
        ? [...new Set(values.map((value) => slices.get(value) ?? onlyOther[0]!))]
        : onlyOther;
    }
    for (const row of own) for (const slice of row.group.slices!) slice.push(row);
    return [...slices].filter(([, slice]) => slice.length > 0);
  }

  return {
    add(interaction: Interaction, placement: Placement): void {
      const { version, dimensions, itemCount, latencyMs, usage, cost } = interaction;
      const { checked, reason, conversation, unit } = placement;
      // Most interactions are like the one before, and comparing costs less than building a key.
      const last = rows.at(-1);
      const values = dimensions ?? { version };
      const group = last && isSame(values, lastValues) ? last.group : findGroup(values);
      lastValues = values;
      const blameless = listBlamelessTools(interaction, checked.outcomes);
      const isAsLast =
        last && !blameless && reason === last.outcome.reason && isSameCheck(checked, last.outcome.checked);
      const outcome = isAsLast ? last.outcome : findOutcome({ checked, reason, blameless });
      rows.push({
        group,
        outcome,
        conversation,
        unit,
        weight: itemCount,
        latencyMs: latencyMs ?? -1,
        inputTokens: usage?.inputTokens ?? -1,
        outputTokens: usage?.outputTokens ?? -1,
        cost: cost ?? -1,
      });
    },

    /** `scale` is the window's traffic divided by the pool's. The slices get their evaluators once there are verdicts. */
    close(scale: number): SlicedPool {
      const whole = measure(rows, scale);
      const measureSlice = (own: Row[]) => (own.length === rows.length ? whole : measure(own, scale));
      const hasVersions = divide(rows, "version").length > 1;
      const dimensions = names.map((name) => {
        const slices = divide(rows, name).map(([value, own]): [string, SliceSummary] => {
          const slice = { ...(name === "tool" ? measure(own, scale, value) : measureSlice(own)), evaluators: {} };
          if (!hasVersions || name === "version") return [value, slice];
          const versions = mapValues(Object.fromEntries(divide(own, "version", MAX_VERSIONS)), measureSlice);
          return [value, { ...slice, versions }];
        });
        return [name, Object.fromEntries(slices)] as const;
      });
      const { latencyMs, usage, cost } = whole;
      return { dimensions: Object.fromEntries(dimensions), latencyMs, usage, cost };
    },

    /** Duplicates share one verdict, but may come from several tenants. Gives the shares of the picks for which so. */
    findShares(keys: Set<string>): Map<string, Shares> {
      const copies = new Map<string, Row[]>();
      for (const row of rows) {
        const key = row.unit && row.unit.copies > 1 ? interactionKey(row.unit) : "";
        if (keys.has(key) && !copies.get(key)?.push(row)) copies.set(key, [row]);
      }
      const weigh = (own: Row[]): number => sumBy(own, ({ weight }) => weight);
      const found = new Map<string, Shares>();
      for (const [key, own] of copies) {
        const shares = names.flatMap((name) => {
          const slices = divide(own, name);
          if (slices.every(([value, part]) => part.length === own.length && value !== OTHER_VALUES)) return [];
          return [
            [name, mapValues(Object.fromEntries(slices), (part) => roundFigure(weigh(part) / weigh(own)))] as const,
          ];
        });
        if (shares.length > 0) found.set(key, Object.fromEntries(shares));
      }
      return found;
    },
  };
}
