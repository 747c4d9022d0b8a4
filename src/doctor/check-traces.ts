// Checks that each Application Insights resource can be read, and that each agent's traces there can be judged.
import { type Agent, type AgentEntry, agentEntrySchema } from "../config/agent.ts";
import { addForecasts, describeForecast, forecastMonth, forecastPick } from "../judges/forecast.ts";
import type { Interaction } from "../model/interaction.ts";
import { brokenReason } from "../traces/broken.ts";
import { emptyWindowNote } from "../traces/notes.ts";
import type { LogsOptions } from "../traces/sources/logs/client.ts";
import { NEEDS_PRIVILEGED_READER } from "../traces/sources/logs/fetch.ts";
import { logsSource, surveyTraces, type TraceSurvey } from "../traces/sources/logs/logs-source.ts";
import { groupBy, sumBy } from "../util/collections.ts";
import { ServiceError } from "../util/errors.ts";
import { HOUR } from "../util/time.ts";
import {
  DATA_READER,
  grantOnTraces,
  grantOnWorkspace,
  LIST_APP_INSIGHTS,
  LOGS_READER,
  PRIVILEGED_READER,
} from "./az.ts";
import { asFailure, type CheckContext, type Finding } from "./finding.ts";

const TRACES_TRIED = 20;
const MOST_AGENTS_LISTED = 20;
/** If no agent is configured, the content of this many of the busiest is tried. */
const MOST_AGENTS_TRIED = 5;

export interface SeenAgent {
  name: string;
  id: string;
  traces: number;
  resourceId: string;
}

/** An interaction that `--judge-one` could send. */
export interface Candidate {
  agent: Agent;
  interaction: Interaction;
}

const CONTENT_TABLE: Record<TraceSurvey["contentTable"], string> = {
  readable: "genAIContent has rows that this identity can read.",
  empty: "genAIContent gives no rows: it is unused, or protected.",
  unavailable: "genAIContent is absent, or this identity may not read it.",
  wrong_plan: "genAIContent is on the Basic or Auxiliary plan, which cannot be queried.",
};

const countTraces = (count: number, noun = "trace"): string =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const describePeriod = ({ window }: CheckContext): string => `in the last ${(window.to - window.from) / HOUR} h`;

function logsOptions({ credential, settings }: CheckContext, resourceId: string): LogsOptions {
  return { resourceId, credential, endpoint: settings.logsEndpoint, audience: settings.logsAudience };
}

function suggestFix({ caller }: CheckContext, resourceId: string, error: Error): string[] {
  const code = error instanceof ServiceError && error.code;
  if (code === "needs_logs_reader") return [grantOnTraces(caller, LOGS_READER, resourceId)];
  if (code === "needs_privileged_reader") return [grantOnTraces(caller, PRIVILEGED_READER, resourceId)];
  return code === "wrong_resource" ? [LIST_APP_INSIGHTS] : [];
}

export async function checkTraces(context: CheckContext, agentsNamed: boolean) {
  const seen: SeenAgent[] = [];
  const candidates: Candidate[] = [];
  for (const [resourceId, agents] of groupBy(context.settings.agents, (agent) => agent.appInsightsResourceId)) {
    const here = resourceId ? await checkResource(context, resourceId) : [];
    if (!resourceId || here.length === 0) continue;
    seen.push(...here);
    const busiest = [...new Set(here.map(({ name }) => name))].filter(Boolean).slice(0, MOST_AGENTS_TRIED);
    const asBusiest = (placeholder: Agent) => busiest.map((name) => ({ ...placeholder, name, match: { name } }));
    for (const agent of agentsNamed ? agents : agents.flatMap(asBusiest)) {
      candidates.push(...(await checkAgent(context, agent, resourceId)));
    }
  }
  return { seen, candidates };
}

function describeAgents(context: CheckContext, subject: string, survey: TraceSurvey): Finding {
  const names = [...groupBy(survey.agents, ({ name }) => name)].filter(([name]) => name);
  if (names.length === 0) {
    const advice = "Try a longer --hours, and check that the agents export to this resource.";
    const silent =
      survey.spans === 0
        ? " Without a role, a resource can look empty too. The second is for a workspace in DataActionsOnly mode:"
        : "";
    const message = `No agent was seen ${describePeriod(context)}. ${emptyWindowNote({}, survey)} ${advice}${silent}`;
    return {
      check: "agents",
      subject,
      status: "failed",
      message,
      commands: silent
        ? [grantOnTraces(context.caller, LOGS_READER, subject), grantOnWorkspace(context.caller, DATA_READER, subject)]
        : [],
    };
  }
  const listed = names
    .slice(0, MOST_AGENTS_LISTED)
    .map(([name, ids]) => `${JSON.stringify(name)} (${countTraces(sumBy(ids, (one) => one.traces))})`);
  const more = names.length > listed.length ? `, and ${names.length - listed.length} more` : "";
  return {
    check: "agents",
    subject,
    status: "ok",
    message: `Seen ${describePeriod(context)}: ${listed.join(", ")}${more}.`,
  };
}

/** Returns every agent that the resource has seen, whichever agents are configured. */
async function checkResource(context: CheckContext, subject: string): Promise<SeenAgent[]> {
  const { report } = context;
  context.progress("Reading Application Insights");
  const survey = await surveyTraces(logsOptions(context, subject), context.window).catch(asFailure);
  if (survey instanceof Error) {
    const commands = suggestFix(context, subject, survey);
    report({ check: "logs", subject, status: "failed", message: survey.message, commands });
    return [];
  }
  const needed = survey.content === "pointer";
  const use = needed ? "Some spans only point to it." : "The traces that were tried do not need it.";
  const table = `${CONTENT_TABLE[survey.contentTable]}${needed || survey.contentTable !== "readable" ? ` ${use}` : ""}`;
  report({ check: "logs", subject, status: "ok", message: "Log Analytics answers queries." });
  report(describeAgents(context, subject, survey));
  report({ check: "content_table", subject, status: needed ? "warning" : "ok", message: table });
  return survey.agents.map((agent) => ({ ...agent, resourceId: subject }));
}

/** Reads a few of an agent's traces as the job would, and returns those that can be judged. */
async function checkAgent(context: CheckContext, agent: Agent, resourceId: string): Promise<Candidate[]> {
  const { report, window, caller } = context;
  const { name: subject, match } = agent;
  context.progress(`Reading traces of ${subject}`);
  const tried: Interaction[] = [];
  const request = {
    match,
    rules: agent,
    window,
    horizonMs: agent.horizonHours * HOUR,
    maxPool: TRACES_TRIED,
    earlierReads: [],
  };
  const source = logsSource(logsOptions(context, resourceId));
  const scan = await source.scan(request, (one) => tried.push(one)).catch(asFailure);
  if (scan instanceof Error) {
    const commands = suggestFix(context, resourceId, scan);
    report({ check: "agent", subject, status: "failed", message: scan.message, commands });
    return [];
  }
  const withheld = tried.some((one) => one.withheld === "pointer");
  const commands = scan.notes.includes(NEEDS_PRIVILEGED_READER)
    ? [grantOnTraces(caller, PRIVILEGED_READER, resourceId)]
    : [];
  if (scan.found === 0) {
    const advice = "Check its name or match in SPOTCHECK_AGENTS; for a quiet agent, try a longer --hours.";
    report({ check: "agent", subject, status: "failed", message: [...scan.notes, advice].join(" "), commands });
    return [];
  }
  const noun = agent.unit === "conversation" ? "conversation" : "trace";
  const usable = tried.filter((interaction) => !brokenReason(interaction));
  const message = [
    `${usable.length} of the ${countTraces(tried.length, noun)} tried can be judged.`,
    ...scan.notes,
  ].join(" ");
  const status = withheld || usable.length === 0 ? "failed" : scan.notes.length > 0 ? "warning" : "ok";
  report({
    check: "agent",
    subject,
    status: "ok",
    message: `${countTraces(scan.found, noun)} ${describePeriod(context)}.`,
  });
  report({ check: "content", subject, status, message, commands });
  const forecast = addForecasts(usable.flatMap((one) => forecastPick(agent, one)));
  if (forecast.calls > 0) {
    const month = forecastMonth(agent, forecast, (scan.found * usable.length) / tried.length, window.to - window.from);
    report({ check: "cost", subject, status: "ok", message: `30 days of such traffic: ${describeForecast(month)}` });
  }
  return usable.map((interaction) => ({ agent, interaction }));
}

const PLAIN_NAME = /^\w[\w.-]*( [\w.-]+)*$/;

/** Names must differ by more than case, so a repeated name gets a number, and a `match` on the real name. */
export function toAgentEntries(seen: SeenAgent[], defaultResourceId: string | undefined): AgentEntry[] {
  const taken = new Set<string>();
  const agents = groupBy(seen, ({ name, resourceId }) => JSON.stringify([name, resourceId]));
  return [...agents.values()].flatMap(([first]) => {
    if (!first) return [];
    let name = first.name;
    for (let n = 2; taken.has(name.toLowerCase()); n++) name = `${first.name}-${n}`;
    taken.add(name.toLowerCase());
    const entry = {
      name,
      ...(name !== first.name && { match: { name: first.name } }),
      ...(first.resourceId !== defaultResourceId && { appInsightsResourceId: first.resourceId }),
    };
    return first.name && agentEntrySchema.safeParse(entry).success ? [entry] : [];
  });
}

/** Writes characters that a terminal would hide or act on as JSON escapes. */
const escapeInvisible = (json: string): string =>
  json.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, (hidden) =>
    hidden.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`),
  );

/** Returns a SPOTCHECK_AGENTS that watches every version of these agents, or `undefined` if none has a usable name. */
export function suggestAgentsSetting(seen: SeenAgent[], defaultResourceId: string | undefined): string | undefined {
  const entries = toAgentEntries(seen, defaultResourceId);
  if (entries.length === 0) return undefined;
  const short = entries.map((entry) =>
    Object.keys(entry).length === 1 && PLAIN_NAME.test(entry.name) ? entry.name : entry,
  );
  return short.every((entry) => typeof entry === "string") ? short.join(", ") : escapeInvisible(JSON.stringify(short));
}
