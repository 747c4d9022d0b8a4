// Says when an agent's instructions, tools, model or version changed, and how. docs/reference/alerts.md gives the method.
import { DIGEST_DIMENSIONS, NO_VALUE, OTHER_VALUES } from "../../model/dimensions.ts";
import { type Change, CHANGEABLE, type Item } from "../../model/results.ts";
import { listInstructionLines, listToolLines } from "../../traces/template.ts";
import { compareText, getOwn, groupBy } from "../../util/collections.ts";
import { isoTime } from "../../util/time.ts";
import { pickIdentity } from "../items.ts";
import { selectRuns } from "../query.ts";
import type { Run } from "../run.ts";
import { listValues } from "../where.ts";
import { findArrivals, MIN_OCCURRENCES } from "./arrivals.ts";
import { createPromptReader, learnTemplates, type Prompt } from "./sentences.ts";

/** A change is compared with this many picks before it. */
const COMPARED_PICKS = 20;

type What = Change["what"];

interface Sighting<T> {
  at: number;
  value: T;
}

/** The turns of a conversation share its user's name and passages, so a run's conversation is seen once. */
const listSightings = <T>(runs: Run[], read: (pick: Item) => T | undefined): Sighting<T>[] =>
  runs.flatMap(({ summary, picks }) => {
    const all = picks
      .map((pick) => ({ pick, at: Date.parse(pick.startedAt ?? summary.window.from), value: read(pick) }))
      .filter(({ value }) => value !== undefined)
      .sort((a, b) => a.at - b.at);
    const conversations = groupBy(all, ({ pick }) => pick.conversationId ?? pick);
    return [...conversations.values()].map(([first]) => ({ at: first!.at, value: first!.value! }));
  });

const inOrder = <T>(sightings: Sighting<T>[]): Sighting<T>[] => sightings.sort((a, b) => a.at - b.at);

/** A release that crashes on every request has no picks, but the summary counts it. */
function listUnpicked({ summary, picks, where }: Run, what: What): Sighting<string[]>[] {
  const known = [NO_VALUE, OTHER_VALUES, ...picks.flatMap((pick) => listValues(pick, what))];
  const slices = Object.entries((!where && getOwn(summary.dimensions, what)) || {});
  const at = Date.parse(summary.window.from);
  return slices.flatMap(([value, { interactions, brokenTraffic, traffic }]) =>
    known.includes(value) || brokenTraffic < traffic / 2
      ? []
      : Array.from({ length: Math.min(interactions, MIN_OCCURRENCES) }, () => ({ at, value: [value] })),
  );
}

/** Takes each sighting as its lines. A change is the arrival of a set of lines, and is dated by its first sighting. */
function compareSightings(sightings: Sighting<string[]>[], what: What): Change[] {
  const byValue = groupBy(sightings.keys(), (place) => sightings[place]!.value.toSorted().join("\n"));
  const starts = [...byValue.values()].flatMap((places) => findArrivals(places).map(([first]) => first!));
  return starts
    .sort((a, b) => a - b)
    .flatMap((start, index) => {
      const { at, value: lines } = sightings[start]!;
      const before = sightings.slice(Math.max(starts[index - 1] ?? 0, start - COMPARED_PICKS), start);
      const seen = groupBy(
        before.flatMap(({ value }) => [...new Set(value)]),
        (line) => line,
      );
      const own = new Set(lines);
      const added = [...own].filter((line) => !seen.has(line));
      const removed = [...seen].flatMap(([line, { length }]) =>
        length > before.length / 2 && !own.has(line) ? line : [],
      );
      return added.length + removed.length > 0 ? { at: isoTime(at), what, added, removed } : [];
    });
}

function listValueSightings(runs: Run[], what: What): Sighting<string[]>[] {
  const read = (pick: Item) => (listValues(pick, what)[0] === NO_VALUE ? undefined : listValues(pick, what));
  return inOrder([...listSightings(runs, read), ...runs.flatMap((run) => listUnpicked(run, what))]);
}

function comparePrompts(sightings: Sighting<Prompt>[], what: What): Change[] {
  const templates = learnTemplates(sightings.map(({ value }) => value));
  return compareSightings(
    sightings.map(({ at }, place) => ({ at, value: templates[place]! })),
    what,
  );
}

/** Where no text was stored, the digests still tell when it changed. Each stands for a prompt of one sentence. */
function compareDigests(runs: Run[], what: What): Change[] {
  const sightings = listValueSightings(runs, what).map(({ at, value }) => ({
    at,
    value: [value.map((text) => ({ text, masked: text, isData: false, uses: 1 }))],
  }));
  return comparePrompts(sightings, what).map((change) => ({ ...change, added: [], removed: [] }));
}

/**
 * Pass each pick through `add` as it is read, while it still has its text. `list` then gives the changes in those runs,
 * oldest first.
 */
export function createChangeFinder() {
  const readPrompt = createPromptReader();
  const prompts = { instructions: new Map<string, Prompt>(), tools: new Map<string, Prompt>() };

  function compareTexts(runs: Run[], what: keyof typeof prompts): Change[] {
    const sightings = inOrder(listSightings(runs, (pick) => prompts[what].get(pickIdentity(pick))));
    return sightings.length > 0 ? comparePrompts(sightings, what) : compareDigests(runs, what);
  }

  return {
    add(item: Item): Item {
      const lines = {
        instructions: listInstructionLines(item.messages ?? [], item),
        tools: listToolLines(item.toolDefinitions ?? []),
      };
      for (const what of DIGEST_DIMENSIONS) {
        if (lines[what].length > 0) prompts[what].set(pickIdentity(item), readPrompt(lines[what]));
      }
      return item;
    },

    list(all: Run[]): Change[] {
      const runs = selectRuns(all);
      return CHANGEABLE.flatMap((what) =>
        what === "instructions" || what === "tools"
          ? compareTexts(runs, what)
          : compareSightings(listValueSightings(runs, what), what),
      ).sort((a, b) => compareText(a.at, b.at));
    },
  };
}
