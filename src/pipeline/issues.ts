// Joins issues to the job: the model that groups failures, the cap on its tokens, and the agent's settings for privacy.
import { randomUUID } from "node:crypto";
import { runChecks } from "../checks/checks.ts";
import { findSymptoms } from "../checks/symptoms.ts";
import type { Agent } from "../config/agent.ts";
import { evaluatorsByJudge } from "../config/evaluators.ts";
import { referToRun } from "../issues/edit.ts";
import type { Wording } from "../issues/from-symptoms.ts";
import { type Ask, queueRuns, updateIssues } from "../issues/update.ts";
import { promptBytes } from "../judges/chat/request.ts";
import { OWN_JUDGE_URL } from "../judges/own-judges.ts";
import { interactionKey } from "../model/interaction.ts";
import type { Item, Summary } from "../model/results.ts";
import { hashId, readPrivacy } from "../privacy/hashes.ts";
import { loadPreparer, loadRunRedactor } from "../privacy/prepare.ts";
import { markFindingsDue } from "../report/stored-view.ts";
import { readIssues } from "../results/issues.ts";
import { dropText } from "../results/items.ts";
import { summaryWindow } from "../results/repository.ts";
import { FormatError, ServiceError, UsageError } from "../util/errors.ts";
import { MINUTE, startOfDay } from "../util/time.ts";
import { chargeTokens } from "./budget.ts";
import { traceScope } from "./content.ts";
import type { GroupingModel, Job } from "./job.ts";

/** The limit grows with each try, for a model that reasons at length before it answers. */
const OUTPUT_TOKENS = 4000;
/** Allows for the tokens with which a server frames the messages. */
const FRAMING_TOKENS = 200;

/** The chat judge's model or, with Foundry alone, the project's deployment, which its account serves. */
export function findGroupingModel(agent: Agent): GroupingModel | undefined {
  const { issues, storeContent, judgeUrl, chatModel, projectEndpoint, judgeModel } = agent;
  const judges = evaluatorsByJudge(agent);
  if (!issues || !storeContent) return undefined;
  if (judges.has("chat") && judgeUrl && chatModel && judgeUrl !== OWN_JUDGE_URL)
    return { url: judgeUrl, model: chatModel };
  if (!judges.has("foundry") || !projectEndpoint || !judgeModel || projectEndpoint === OWN_JUDGE_URL) return undefined;
  return { url: projectEndpoint.replace(/\/api\/projects\/[^/]+$/, "/openai/v1"), model: judgeModel, signIn: true };
}

function connect(job: Job, agent: Agent): Ask | undefined {
  const [endpoint, { openChat }] = [findGroupingModel(agent), job];
  if (!endpoint || !openChat) return undefined;
  return async (prompt, attempt) => {
    const outputTokens = OUTPUT_TOKENS * (1 + attempt);
    const [key, day] = [`issues-${randomUUID()}`, startOfDay(job.now())];
    // No tokenizer makes more than one token of a byte.
    let tokens = promptBytes(prompt) + FRAMING_TOKENS + outputTokens;
    if ((await chargeTokens(job, agent, { key, day, tokens })) !== "granted")
      throw new ServiceError("transient", `There is no room under maxTokensPerDay (${agent.maxTokensPerDay}).`);
    try {
      const completion = await openChat(endpoint).complete(prompt, outputTokens, job.now);
      tokens = completion.tokens ?? tokens;
      return { content: completion.truncated ? "" : completion.content, tokens: completion.tokens ?? 0 };
    } catch (error) {
      if (!(error instanceof ServiceError)) throw error;
      if (error.kind !== "indeterminate") tokens = 0;
      if (!endpoint.signIn || error.code !== "wrong_judge") throw error;
      // The client's own advice names the chat judge's settings, which a user of Foundry does not have.
      throw new ServiceError(
        "setup",
        `${endpoint.url} serves no chat model "${endpoint.model}". To do without, set issues to false.`,
      );
    } finally {
      await chargeTokens(job, agent, { key, day, tokens, final: true });
    }
  };
}

async function readWordings(job: Job, agent: Agent, summary: Summary, traceIds: string[]): Promise<Wording[]> {
  const privacy = await readPrivacy(job.state);
  const prepare = await loadPreparer(agent, privacy);
  const scope = { ...traceScope({ agent, window: summaryWindow(summary) }), signal: AbortSignal.timeout(MINUTE) };
  const wordings: Wording[] = [];
  try {
    await job.traceSource(agent).read(scope, traceIds, (original) => {
      const { interaction } = prepare(original);
      const { conversationId, userHashes, otherConversationHashes: others = [] } = interaction;
      const otherConversationHashes = [
        ...others,
        ...(conversationId ? [hashId(privacy, "conversation", conversationId)] : []),
      ];
      const from = { ...referToRun(summary), key: interactionKey(interaction), userHashes, otherConversationHashes };
      wordings.push({ from, found: findSymptoms(interaction, runChecks(interaction)) });
    });
  } catch (error) {
    // The traces may be gone or out of reach, and the issue's title can do without.
    if (!(error instanceof ServiceError || error instanceof UsageError || scope.signal.aborted)) throw error;
  }
  return wordings;
}

/**
 * Queues these stored runs, and then looks at all that is queued, starting no call after `until`. With `until` absent,
 * it only queues them. A failure is logged and returned, since issues must never hold up or lose a result.
 */
export async function followIssues(
  job: Job,
  planned: Agent,
  summaries: Summary[],
  until?: number,
): Promise<string | undefined> {
  // The queue may hold other plans' runs, so today's settings count.
  const agent = job.agents.find(({ name }) => name === planned.name) ?? planned;
  const describeList = async () =>
    JSON.stringify(
      (await readIssues(job.results, agent.name)).map(({ id, title, changes }) => [id, title, changes.length]),
    );
  async function follow(): Promise<string | undefined> {
    await queueRuns(job.results, agent.name, summaries);
    if (until === undefined) return undefined;
    const before = await describeList();
    const redactor = agent.redact && (await loadRunRedactor(agent, await readPrivacy(job.state)));
    const redact = (item: Item) => (agent.storeContent ? (redactor?.pick(item) ?? item) : dropText(item));
    const problem = await updateIssues({
      ...job,
      agent: agent.name,
      ask: connect(job, agent),
      redact,
      until,
      readWordings: agent.storeContent ? (...read) => readWordings(job, agent, ...read) : undefined,
    });
    if ((await describeList()) !== before) await markFindingsDue(job.results, agent.name);
    return problem;
  }
  const cause = await follow().catch((error: unknown) => {
    if (!(error instanceof ServiceError || error instanceof FormatError)) throw error;
    return error.message;
  });
  if (cause === undefined) return undefined;
  const message = `Some failures of ${agent.name} are not grouped into issues yet. ${cause}`;
  job.log("warn", { event: "issues_delayed", agent: agent.name, message });
  return message;
}
