// What each tool of the MCP server gives. They only read, and give users' text in small parts.
import type { Context } from "../commands/context.ts";
import { explain } from "../commands/explain.ts";
import { type Issue, issues } from "../commands/issues.ts";
import { listCurrentSeries } from "../commands/options.ts";
import { show, type ShownPick } from "../commands/show.ts";
import { describePart } from "../export/formats.ts";
import { joinContext, type Message } from "../model/interaction.ts";
import { itemKey } from "../results/items.ts";
import { readResults, resolveAgents, selectMeasures } from "../results/query.ts";
import { groupBy, mapValues, sumBy } from "../util/collections.ts";
import { UsageError } from "../util/errors.ts";
import { untrusted } from "./reply.ts";

const PAGE = { entries: 40, chars: 3000 };
const EXAMPLES = 5;
const PREVIEW_CHARS = 100;

interface Period {
  from?: string;
  to?: string;
}
interface PickId {
  traceId: string;
  agent?: string;
}

const asList = (agent: string | undefined) => (agent === undefined ? undefined : [agent]);

function takePage<T>(all: T[], offset = 0) {
  const end = offset + PAGE.entries;
  return { total: all.length, nextOffset: end < all.length ? end : undefined, page: all.slice(offset, end) };
}

export async function listAgents(context: Context, { offset }: { offset?: number }) {
  const { results } = context.stores();
  const { page, ...paging } = takePage(await resolveAgents(results, undefined), offset);
  const agents = [];
  for (const agent of page) {
    const { runs, problems } = await readResults(results, { agent, lastWeekByDefault: true });
    const measures = selectMeasures(runs, { currentSeries: listCurrentSeries(context.env, agent) });
    const rates = measures.flatMap(({ name, rate }) => (rate ? [[name, rate.estimate] as const] : []));
    agents.push({ agent, successRates: Object.fromEntries(rates), problems });
  }
  return { ...paging, agents };
}

const describeIssue = ({ id, agent, title, state, share, picks, firstSeen, lastSeen }: Issue) => {
  return { id, agent, title: untrusted(title), state, share, picks, firstSeen, lastSeen };
};

export async function listIssues(
  context: Context,
  { agent, offset, ...period }: Period & { agent?: string; offset?: number },
) {
  const lists = await issues(context, { ...period, agent: asList(agent) });
  const { page, ...paging } = takePage(
    lists.flatMap((list) => list.issues),
    offset,
  );
  return { ...paging, issues: page.map(describeIssue), notes: lists.flatMap(({ notes }) => notes) };
}

const describeMistakes = ({ mistakes = [] }: ShownPick) =>
  mistakes.map(({ what, quote, serious, message }) => ({
    what: untrusted(what, 300),
    quote: untrusted(quote, 300),
    serious,
    message,
  }));

/** A name from a trace must stay one word when the coding agent runs the command. */
const quoteForShell = (word: string): string =>
  /^[\w./:=-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;

function listCommands({ id, agent, source }: Issue, { from, to }: Period, folder: string | undefined): string[] {
  const flags = (given: Record<string, string | undefined>): string =>
    Object.entries(given)
      .flatMap(([name, value]) => (value === undefined ? [] : ` --${name} ${quoteForShell(value)}`))
      .join("");
  const replay = `spotcheck replay${flags({ cases: "cases.jsonl", out: folder })} --command YOUR_AGENT`;
  const exported = flags({ format: "case", agent, where: `issue=${id}`, from, to, file: "cases.jsonl", out: folder });
  // A crash is never picked, so it makes no case.
  return source === "crash" ? [] : [`spotcheck export${exported}`, replay, `${replay} --baseline RUN_BEFORE_YOUR_FIX`];
}

export async function getIssue(
  context: Context,
  { id, agent: named, ...period }: Period & { id: string; agent?: string },
) {
  const issue = (await issues(context, { ...period, id, agent: asList(named) }))[0]!.issues[0]!;
  const agent = [issue.agent];
  const { changes } = (await explain(context, { ...period, agent }))[0]!;
  const examples = [];
  for (const traceId of issue.traceIds.slice(0, EXAMPLES)) {
    const found = await show(context, traceId, { agent, storedOnly: true }).catch((error: unknown) => {
      if (!(error instanceof UsageError)) throw error;
    });
    // A transcript's turns share its id, and the issue may be in any of them.
    let pick = found;
    for (const { key } of found?.others ?? []) {
      if (pick?.issues.includes(issue.id)) break;
      pick = await show(context, key, { agent, storedOnly: true });
    }
    if (!pick) continue;
    const reason = Object.values(pick.results ?? {}).find(({ outcome }) => outcome === "failed")?.reason;
    const mistakes = describeMistakes(pick).sort((a, b) => Number(b.serious) - Number(a.serious));
    const texts = {
      request: untrusted(pick.userText, 300),
      reason: untrusted(reason, 300),
      mistakes: mistakes.slice(0, 2),
    };
    examples.push({ traceId: itemKey(pick), broken: pick.broken, ...texts });
  }
  const days = groupBy(issue.trend ?? [], ({ from }) => from.slice(0, 10));
  return {
    ...describeIssue(issue),
    versions: issue.versions,
    trend: [...days].map(([day, own]) => ({ day, meanShare: sumBy(own, ({ share }) => share.estimate) / own.length })),
    whatChanged: changes.slice(-EXAMPLES).map(({ at, what, added, removed }) => {
      return { at, what, added: untrusted(added.join("\n"), 600), removed: untrusted(removed.join("\n"), 600) };
    }),
    examples,
    replay: listCommands(issue, period, context.folder()),
  };
}

const formatMessage = ({ role, parts }: Message): string => parts.map((part) => describePart(role, part)).join("\n");

const openPick = (context: Context, { traceId, agent }: PickId) =>
  show(context, traceId, { agent: asList(agent), storedOnly: true });

export async function outlinePick(context: Context, { offset, ...id }: PickId & { offset?: number }) {
  const pick = await openPick(context, id);
  const { agent, run, version, startedAt, broken, erased, checks, results = {}, messages = [] } = pick;
  const { page, ...paging } = takePage([...messages.entries()], offset);
  return {
    traceId: itemKey(pick),
    agent,
    run,
    version,
    startedAt,
    broken,
    erased,
    checks,
    verdicts: mapValues(results, ({ outcome, reason }) => ({ outcome, reason: untrusted(reason, 400) })),
    mistakes: describeMistakes(pick),
    issues: pick.issues,
    contextChars: pick.context && joinContext(pick.context).length,
    ...paging,
    messages: page.map(([index, message]) => {
      const text = formatMessage(message);
      return { index, role: message.role, chars: text.length, start: untrusted(text, PREVIEW_CHARS) };
    }),
  };
}

export async function readMessage(
  context: Context,
  { index, offset = 0, ...id }: PickId & { index: number | "context" | "tools"; offset?: number },
) {
  const { messages = [], context: passages = [], toolDefinitions = [] } = await openPick(context, id);
  if (typeof index === "number" && !messages[index])
    throw new UsageError(`This pick has ${messages.length} stored messages, numbered from 0.`);
  const text =
    index === "context"
      ? joinContext(passages)
      : index === "tools"
        ? JSON.stringify(toolDefinitions)
        : formatMessage(messages[index]!);
  // A part must not end on half of a surrogate pair.
  const part =
    text.slice(offset, offset + PAGE.chars).replace(/[\uD800-\uDBFF]$/, "") || text.slice(offset, offset + 1);
  const end = offset + part.length;
  return { index, chars: text.length, nextOffset: end < text.length ? end : undefined, text: untrusted(part) };
}
