// Finds the picks that `erase` was asked for in open plans and stored runs, and erases them there.
import type { Agent } from "../config/agent.ts";
import { parseSettings } from "../config/settings.ts";
import type { Interaction } from "../model/interaction.ts";
import type { Item, Summary } from "../model/results.ts";
import { traceScope } from "../pipeline/content.ts";
import { eraseFromPlan } from "../pipeline/erasures.ts";
import { PLANS, StoredPlan } from "../pipeline/plan.ts";
import { eraseFromItems } from "../privacy/erase-results.ts";
import { type Erasable, Eraser, lacksOwners } from "../privacy/eraser.ts";
import { type Privacy } from "../privacy/hashes.ts";
import { loadPreparer, withHashedIds } from "../privacy/prepare.ts";
import { dropText, itemKey, pickIdentity } from "../results/items.ts";
import { listRunKeys, readSummaryAt, viewRollups } from "../results/repository.ts";
import { FormatError, ServiceError } from "../util/errors.ts";
import type { Context } from "./context.ts";
import { createJob, deleteFoundryRun, findTraceRetention } from "./job.ts";
import { findAgent } from "./options.ts";

/** One command's search, and what it has found. */
export class Erasure {
  readonly traceIds = new Set<string>();
  readonly places = new Set<string>();
  readonly foundryRuns = new Set<string>();
  readonly notes = new Set<string>();
  readonly problems = new Set<string>();
  /** The agents whose memory may hold signatures of what was found. */
  readonly taught = new Set<string>();
  readonly views = new Set<string>();
  /** The e-mail addresses and phone numbers that the found picks have as dimensions. */
  readonly contacts = new Set<string>();
  /** The keys of the labels whose notes may quote anyone, less those whose pick or trace the search has met. */
  readonly unseen = new Set<string>();
  /** By trace id, the picks that were stored without their user. */
  readonly #unowned = new Map<string, Item[]>();

  readonly #context: Context;
  readonly #eraser: Eraser;
  readonly #isContact: (name: string, value: string) => boolean;

  constructor(context: Context, eraser: Eraser, isContact: (name: string, value: string) => boolean) {
    [this.#context, this.#eraser, this.#isContact] = [context, eraser, isContact];
  }

  /** One place that cannot be cleared must not keep the others from it. */
  async attempt(work: () => Promise<unknown>): Promise<void> {
    await work().catch((error: unknown) => {
      if (!(error instanceof FormatError || error instanceof ServiceError)) throw error;
      this.problems.add(error.message);
    });
  }

  #record(place: string, picks: Partial<Item>[]): void {
    this.places.add(place);
    for (const { traceIds, traceId, responseId, dimensions = {} } of picks) {
      for (const id of traceIds ?? [traceId ?? responseId]) if (id) this.traceIds.add(id);
      for (const [name, values] of Object.entries(dimensions))
        for (const value of [values].flat()) if (this.#isContact(name, value)) this.contacts.add(value);
    }
  }

  async searchPlan(key: string): Promise<void> {
    const { state } = this.#context.stores();
    const stored = await StoredPlan.read(state, key);
    for (const pick of stored?.plan.picks ?? []) this.unseen.delete(itemKey(pick));
    const found = stored ? await eraseFromPlan(state, stored, this.#eraser) : [];
    if (!stored || found.length === 0) return;
    const { agent, run, checkpoints, publishedAt } = stored.plan;
    this.#record(`state/${key}`, found);
    this.taught.add(agent.name);
    if (checkpoints.foundry && publishedAt === undefined)
      this.notes.add(`Foundry is still judging run ${run}. Its copy is deleted as soon as that run is stored.`);
  }

  async searchRun(keys: { items: string; summary: string }): Promise<void> {
    const { results } = this.#context.stores();
    const { erased } = await eraseFromItems(results, keys.items, this.#eraser, (item) => {
      this.unseen.delete(itemKey(item));
      if (!item.traceId || item.erased || !lacksOwners(item)) return;
      const others = this.#unowned.get(item.traceId)?.filter((one) => pickIdentity(one) !== pickIdentity(item)) ?? [];
      this.#unowned.set(item.traceId, [...others, { ...dropText(item), results: undefined }]);
    });
    if (erased.length === 0) return;
    this.#record(keys.items, erased);
    const summary = await readSummaryAt(results, keys.summary);
    if (!summary) return;
    if (summary.kind !== "adhoc") this.taught.add(summary.agent);
    this.views.add(viewRollups.key(summary.agent));
    await this.#deleteInFoundry(summary);
  }

  async #deleteInFoundry({ agent, foundryRuns }: Summary): Promise<void> {
    const endpoint = findAgent(this.#context.env, agent)?.projectEndpoint;
    for (const run of foundryRuns.filter(({ runId }) => !this.foundryRuns.has(runId))) {
      if (!endpoint) {
        this.problems.add(`Foundry's run ${run.runId} holds a copy. To delete it, set AZURE_AI_PROJECT_ENDPOINT.`);
        continue;
      }
      if (!this.#eraser.dryRun) await deleteFoundryRun(this.#context, endpoint, run);
      this.foundryRuns.add(run.runId);
    }
  }

  /** Where no stored pick says whose a text is, its trace may. Call it after `searchPicks`. */
  async searchTraces(privacy: Privacy): Promise<void> {
    const ids = [...new Set([...this.#unowned.keys(), ...this.unseen])].filter((id) => !this.traceIds.has(id));
    const [read, owned] = [new Set<string>(), new Map<string, Erasable>()];
    await readTurns(this.#context, privacy, ids, (turn) => {
      const { traceId, conversationId, otherConversationHashes, userHashes, dimensions } = turn;
      const owners = { conversationId, otherConversationHashes, userHashes, dimensions };
      read.add(traceId);
      if (this.#eraser.matches(owners)) owned.set(traceId, owners);
    });
    for (const id of read) if (!owned.has(id)) this.unseen.delete(id);
    const found = [...owned].flatMap(([id, owners]) =>
      (this.#unowned.get(id) ?? []).map((pick) => ({ ...pick, ...owners })),
    );
    await this.#eraser.follow(found);
    if (found.length > 0) await this.searchPicks();
    const unknown = ids.filter((id) => this.#unowned.has(id) && !read.has(id)).length;
    if (unknown > 0) {
      this.notes.add(
        `${unknown} picks were stored without their user, and their traces are not in Application Insights. ` +
          "They are found only by their own conversation id or trace id.",
      );
    }
  }

  /** What is found may lead to picks that were passed over, so it searches until nothing new turns up. */
  async searchPicks(): Promise<number> {
    const { results, state } = this.#context.stores();
    for (;;) {
      const known = this.#eraser.size;
      // Plans come before results, so that a run which ends meanwhile is seen as one or the other.
      for (const key of await state.list(PLANS)) await this.attempt(() => this.searchPlan(key));
      const runs = await listRunKeys(results);
      for (const [done, keys] of runs.entries()) {
        this.#context.progress("Searching runs", done, runs.length);
        await this.attempt(() => this.searchRun(keys));
      }
      if (this.#eraser.size === known) return runs.length;
    }
  }
}

/** Gives each turn of these traces that Application Insights still has, with hashed ids, both as it is and redacted. */
export async function readTurns(context: Context, privacy: Privacy, ids: string[], take: (turn: Interaction) => void) {
  const traceIds = ids.filter((id) => /^[\da-f]{32}$/.test(id));
  if (traceIds.length === 0) return;
  const job = createJob(context, parseSettings(context.env), []);
  const hasSource = ({ appInsightsResourceId }: Agent) => (context.traceSource ?? appInsightsResourceId) !== undefined;
  for (const agent of job.agents.filter(hasSource)) {
    context.progress(`Reading ${traceIds.length} traces of ${agent.name}`);
    const window = findTraceRetention(job.now());
    const redact = await loadPreparer(agent, { ...privacy, erased: [] });
    await job.traceSource(agent).read(traceScope({ agent: { ...agent, unit: "turn" }, window }), traceIds, (turn) => {
      take(withHashedIds(privacy, turn));
      take(redact(turn).interaction);
    });
  }
}
