// Lists issues, groups stored history, and takes the user's say on an issue.
import * as z from "zod";
import { mergeIssues as merge, replaceIssue } from "../issues/edit.ts";
import { type Issue, type IssueList, listIssues } from "../issues/list.ts";
import { decideStates } from "../issues/states.ts";
import type { AgentIssues, StoredIssue } from "../model/issues.ts";
import { findGroupingModel, followIssues } from "../pipeline/issues.ts";
import { renewFindings } from "../pipeline/views.ts";
import { refreshReport } from "../report/report.ts";
import { markFindingsDue } from "../report/stored-view.ts";
import { findIssue, readIssues } from "../results/issues.ts";
import { checkWhere, readResults, resolveAgents } from "../results/query.ts";
import { issueFiles, readRuns, skipUnreadable } from "../results/repository.ts";
import { UsageError } from "../util/errors.ts";
import type { Context } from "./context.ts";
import { createJob } from "./job.ts";
import { checkPeriod, flag, listOf, loadSettings, parseOptions, periodOptions, text, whereOptions } from "./options.ts";
import { resolveWhere } from "./where.ts";

/** Only these agents. Each agent numbers its own issues. */
const agent = listOf(text);

const issuesOptions = z.object({
  ...periodOptions,
  ...whereOptions,
  agent,
  /** Only this issue, however old, with its trend. */
  id: text.optional(),
});
export type IssuesOptions = z.input<typeof issuesOptions>;
export type { Issue };

export interface AgentIssueList extends IssueList {
  agent: string;
  notes: string[];
}

async function findOwner(context: Context, named: string[] | undefined, id: string): Promise<string> {
  const { results } = context.stores();
  const owners: string[] = [];
  for (const name of await resolveAgents(results, named))
    if (findIssue((await issueFiles.read(results, name))?.issues ?? [], id)) owners.push(name);
  if (owners.length === 0) throw new UsageError(`There is no issue "${id}". \`spotcheck issues\` lists them.`);
  if (owners.length > 1)
    throw new UsageError(`${owners.join(" and ")} each have an issue ${id}. Name one with --agent.`);
  return owners[0]!;
}

/** Lists each agent's issues, the most traffic first. By default it reads the last week. */
export async function issues(context: Context, given: IssuesOptions = {}): Promise<AgentIssueList[]> {
  const { id, ...options } = parseOptions(issuesOptions, given);
  checkPeriod(options);
  const { results } = context.stores();
  const where = await resolveWhere(context, options.where);
  const names =
    id === undefined ? await resolveAgents(results, options.agent) : [await findOwner(context, options.agent, id)];
  const [lists, all]: [AgentIssueList[], Parameters<typeof checkWhere>[1]] = [[], []];
  for (const name of names) {
    const { runs, problems } = await readResults(results, {
      ...options,
      agent: name,
      where,
      lastWeekByDefault: true,
      issues: true,
    });
    const stored = await skipUnreadable(issueFiles.read(results, name), []);
    const only = id === undefined ? undefined : findIssue(stored?.issues ?? [], id);
    const list = listIssues(name, stored?.issues ?? [], runs, { only, until: options.to });
    const [queued, { ungrouped }] = [stored?.queue.length ?? 0, list.remainder];
    const notes = [
      ...(queued > 0 ? [`Runs still to be grouped: ${queued}. ${stored!.pause?.cause ?? ""}`.trim()] : []),
      ...(queued === 0 && ungrouped > 0
        ? [`Failures never grouped: ${ungrouped}. \`spotcheck issues group\` does that.`]
        : []),
      ...problems.map((one) => `Left out: ${one}`),
    ];
    lists.push({ agent: name, ...list, notes });
    all.push(...runs.map(({ summary }) => ({ summary })));
  }
  checkWhere(where, all);
  return lists;
}

async function renewReport({ stores, now }: Context, name: string): Promise<void> {
  await renewFindings({ ...stores(), agents: [] }, [name], "always");
  await refreshReport(stores().results, now());
}

const groupOptions = z.object({ ...periodOptions, agent });
export type GroupIssuesOptions = z.input<typeof groupOptions>;

/** Finds the issues of stored runs. A failure that was grouped before is not paid for again. */
export async function groupIssues(context: Context, given: GroupIssuesOptions = {}): Promise<{ problems: string[] }> {
  const options = parseOptions(groupOptions, given);
  checkPeriod(options);
  const { results } = context.stores();
  const problems: string[] = [];
  for (const name of await resolveAgents(results, options.agent)) {
    const settings = loadSettings(context.env, {}, [{ name }]);
    const own = settings.agents.find((one) => one.name === name) ?? { ...settings.agents[0]!, name };
    const job = createJob(context, { ...settings, agents: [own] }, []);
    const message = "No model is set to group with, so only failed checks and crashes make issues.";
    if (!findGroupingModel(own)) context.note({ code: "left_out", agent: name, message });
    const runs = await readRuns(results, name, options, ({ message }) => problems.push(message));
    const problem = await followIssues(job, own, runs, Infinity);
    if (problem) problems.push(problem);
    await renewReport(context, name);
  }
  return { problems };
}

export type ChangedIssue = Pick<Issue, "id" | "agent" | "title">;

async function changeIssue(
  context: Context,
  options: { agent?: string[]; id: string },
  change: (stored: AgentIssues, issue: StoredIssue) => AgentIssues,
): Promise<ChangedIssue> {
  const { results } = context.stores();
  const name = await findOwner(context, options.agent, options.id);
  await issueFiles.update(results, name, (stored) => stored && change(stored, findIssue(stored.issues, options.id)!));
  await renewReport(context, name);
  await markFindingsDue(results, name);
  const { id, title } = findIssue(await readIssues(results, name), options.id)!;
  return { id, agent: name, title };
}

const TITLE = "a title of 1 to 200 characters, on one line";
const renameOptions = z.object({
  agent,
  id: text,
  title: z
    .string({ error: TITLE })
    .trim()
    .regex(/^[^\p{Cc}\p{Cs}]{1,200}$/u, { error: TITLE }),
});
export type RenameIssueOptions = z.input<typeof renameOptions>;

/** The model is shown the new title, so a sharper one also steers which failures join the issue. */
export function renameIssue(context: Context, given: RenameIssueOptions): Promise<ChangedIssue> {
  const { title, ...options } = parseOptions(renameOptions, given);
  const change = { title, renamed: true, untitled: undefined, namedFrom: undefined };
  return changeIssue(context, options, (stored, { id }) => replaceIssue(stored, id, change));
}

const mergeOptions = z.object({
  agent,
  /** The issue that stays. */
  id: text,
  /** The issue that joins it. */
  other: text,
});
export type MergeIssuesOptions = z.input<typeof mergeOptions>;

export function mergeIssues(context: Context, given: MergeIssuesOptions): Promise<ChangedIssue> {
  const options = parseOptions(mergeOptions, given);
  return changeIssue(context, options, (stored, kept) => {
    const other = findIssue(stored.issues, options.other);
    if (!other) throw new UsageError(`${stored.agent} has no issue "${options.other}".`);
    if (other === kept) throw new UsageError(`${options.id} and ${options.other} are the same issue.`);
    if (other.source !== kept.source) {
      throw new UsageError(
        `${kept.id} comes from a ${kept.source} and ${other.id} from a ${other.source}. Their shares are measured in different ways, so they cannot be merged.`,
      );
    }
    return decideStates(merge(stored, kept, other));
  });
}

const ignoreOptions = z.object({
  agent,
  id: text,
  /** Follow it again. */
  undo: flag,
});
export type IgnoreIssueOptions = z.input<typeof ignoreOptions>;

/** An ignored issue still takes in its failures, and sends no notice. */
export function ignoreIssue(context: Context, given: IgnoreIssueOptions): Promise<ChangedIssue> {
  const options = parseOptions(ignoreOptions, given);
  return changeIssue(context, options, (stored, { id }) =>
    replaceIssue(stored, id, { ignored: !options.undo || undefined }),
  );
}
