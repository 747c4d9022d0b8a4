import * as z from "zod";
import { createChecker } from "../checks/checker.ts";
import { readPickLabels } from "../labels/store.ts";
import { interactionKey, listTraceIds } from "../model/interaction.ts";
import type { Label } from "../model/labels.ts";
import type { Item } from "../model/results.ts";
import { traceScope } from "../pipeline/content.ts";
import { readPrivacy } from "../privacy/hashes.ts";
import { loadPreparer } from "../privacy/prepare.ts";
import { findPicks } from "../results/find-pick.ts";
import { nameIssues, readRunIssues } from "../results/issues.ts";
import { itemKey, itemMetadata, withConversation } from "../results/items.ts";
import { resolveAgents } from "../results/query.ts";
import { listAgents } from "../results/repository.ts";
import { brokenReason } from "../traces/broken.ts";
import { FormatError, UsageError } from "../util/errors.ts";
import { withoutUuidDashes } from "../util/text.ts";
import type { Context } from "./context.ts";
import { findTraceRetention, withJob } from "./job.ts";
import { flag, parseOptions, traceOptions } from "./options.ts";

const showOptions = traceOptions.pick({ agent: true, traces: true, dateOrder: true }).extend({
  /** Look only at the results, and never at the traces. */
  storedOnly: flag,
});
export type ShowOptions = z.input<typeof showOptions>;
type Options = z.output<typeof showOptions>;

export interface ShownPick extends Item {
  agent: string;
  /** Null for a trace that was read just now, and that no run names. */
  run: string | null;
  /** Why no judge saw it, if it is a broken trace. */
  broken?: string;
  labels: Label[];
  issues: string[];
  issueTitles: Record<string, string>;
  /** Other picks that have this id: the trace's other requests, or the same row of another dataset. */
  others: { agent: string; run: string; key: string }[];
}

/** No pick and no trace has the id. */
export class UnknownPickError extends UsageError {}

const NOT_PICKED = { format: 1, pickedAs: "listed", weight: null } as const;

/** One pick with its verdicts and labels. A trace that was not picked, such as a crash, is read from the traces. */
export async function show(context: Context, given: string, rest: ShowOptions = {}): Promise<ShownPick> {
  if (typeof given !== "string" || !given.trim()) throw new UsageError("show takes a trace id.");
  const [id, options, problems] = [given.trim(), parseOptions(showOptions, rest), [] as string[]];
  const { results } = context.stores();
  const agents =
    options.agent && !options.traces ? await resolveAgents(results, options.agent) : await listAgents(results);
  const wanted = agents.filter((agent) => options.agent?.includes(agent) ?? true);
  const found = await Promise.all(wanted.map((agent) => findPicks(results, agent, id, problems)));
  const [first, ...more] = found.flatMap(({ picks }) => picks);
  if (first) {
    const { agent, run } = first.summary;
    const labels = await readPickLabels(results, first.summary, first.pick);
    const others = more.map(({ summary, pick }) => ({ agent: summary.agent, run: summary.run, key: itemKey(pick) }));
    const known = await readRunIssues(results, first.summary);
    const named = nameIssues(known.issues, known.annotate(first.pick));
    const issueTitles = Object.fromEntries(named.map((one) => [one.id, one.title]));
    return {
      ...first.pick,
      agent,
      run,
      labels,
      issues: Object.keys(issueTitles),
      issueTitles,
      others,
    };
  }
  const broken = found.find((one) => one.broken)?.broken;
  const trace = options.storedOnly ? undefined : await readTrace(context, options, withoutUuidDashes(id));
  const named = broken && { agent: broken.summary.agent, run: broken.summary.run, broken: broken.reason };
  const agent = named?.agent ?? trace?.agent;
  if (agent !== undefined)
    return {
      ...NOT_PICKED,
      traceId: id,
      run: null,
      ...trace,
      ...named,
      agent,
      labels: [],
      issues: [],
      issueTitles: {},
      others: [],
    };
  if (problems.length > 0) throw new FormatError(problems.join("\n"));
  const where = context.folder() ?? "the results";
  throw new UnknownPickError(
    `No pick in ${where} has the id "${id}". Name the results with --out, or the file that holds the trace with --traces.`,
  );
}

function readTrace(context: Context, options: Options, id: string) {
  return withJob(context, { ...options, needs: [] }, async (job) => {
    const privacy = await readPrivacy(job.state);
    const window = job.filesWindow ?? findTraceRetention(job.now());
    for (const agent of job.agents) {
      if ((job.files ?? context.traceSource ?? agent.appInsightsResourceId) === undefined) continue;
      const prepare = await loadPreparer(agent, privacy);
      let shown: (Item & { agent: string; broken?: string }) | undefined;
      const scope = traceScope({ agent: { ...agent, unit: "turn" }, window });
      await job.traceSource(agent).read(scope, listTraceIds(id), (original) => {
        if (shown && interactionKey(original) !== id) return;
        const { interaction } = prepare(original);
        const item = {
          ...NOT_PICKED,
          traceId: original.traceId,
          ...itemMetadata(interaction, createChecker(agent), original),
        };
        shown = { ...withConversation(item, interaction), agent: agent.name, broken: brokenReason(original) };
      });
      if (shown) return shown;
    }
    return undefined;
  });
}
