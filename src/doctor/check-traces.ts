import type { Agent } from "../config/agent.ts";
import type { Interaction } from "../model/interaction.ts";
import { brokenReason } from "../traces/broken.ts";
import { emptyWindowNote } from "../traces/notes.ts";
import { type LogsOptions, logsSource, surveyTraces, type TraceSurvey } from "../traces/sources/logs/logs-source.ts";
import { groupBy, sumBy } from "../util/collections.ts";
import { HOUR } from "../util/time.ts";
import type { SeenAgent } from "./agents-value.ts";
import { grantOnTraces, LIST_APP_INSIGHTS, LOGS_READER, PRIVILEGED_READER } from "./az.ts";
import { type Examination, expected, type Finding } from "./finding.ts";

const TRACES_TRIED = 20;
const MOST_AGENTS_LISTED = 20;

/** An interaction that `--judge-one` could send. */
export interface Candidate {
  agent: Agent;
  interaction: Interaction;
}

const CONTENT_TABLE: Record<TraceSurvey["contentTable"], string> = {
  readable: "genAIContent has rows that this identity can read.",
  empty: "genAIContent gives no rows: it is unused, or protected.",
  unavailable: "genAIContent is absent, or this identity may not read it.",
};

const counted = (count: number): string => `${count.toLocaleString("en")} ${count === 1 ? "trace" : "traces"}`;
const lately = ({ window }: Examination): string => `in the last ${(window.to - window.from) / HOUR} h`;

function optionsOf({ credential, settings }: Examination, resourceId: string): LogsOptions {
  return { resourceId, credential, endpoint: settings.logsEndpoint, audience: settings.logsAudience };
}

/** The source's own messages name the role that seems to be missing. */
const grantsFor = ({ caller }: Examination, resourceId: string, message: string): string[] =>
  [LOGS_READER, PRIVILEGED_READER]
    .filter((role) => message.includes(role))
    .map((role) => grantOnTraces(caller, role, resourceId));

function agentsSeen(exam: Examination, subject: string, survey: TraceSurvey): Finding {
  const names = [...groupBy(survey.agents, ({ name }) => name)].filter(([name]) => name);
  if (names.length === 0) {
    const advice = "Try a longer --hours, and check that the agents export to this resource.";
    const silent = survey.spans === 0 ? " Without a role on it, a resource can look empty too:" : "";
    const message = `No agent was seen ${lately(exam)}. ${emptyWindowNote({}, survey)} ${advice}${silent}`;
    return {
      check: "agents",
      subject,
      status: "failed",
      message,
      commands: silent ? grantsFor(exam, subject, LOGS_READER) : [],
    };
  }
  const listed = names
    .slice(0, MOST_AGENTS_LISTED)
    .map(([name, ids]) => `${JSON.stringify(name)} (${counted(sumBy(ids, (one) => one.traces))})`);
  const more = names.length > listed.length ? `, and ${names.length - listed.length} more` : "";
  return { check: "agents", subject, status: "ok", message: `Seen ${lately(exam)}: ${listed.join(", ")}${more}.` };
}

/** What can be seen of one Application Insights resource, whichever agents are configured. */
export async function checkResource(
  exam: Examination,
  subject: string,
): Promise<{ findings: Finding[]; seen?: SeenAgent[] }> {
  exam.terminal.progress("Reading Application Insights");
  const survey = await surveyTraces(optionsOf(exam, subject), exam.window).catch(expected);
  if (survey instanceof Error) {
    const { message } = survey;
    const commands = message.includes("APPINSIGHTS_RESOURCE_ID")
      ? [LIST_APP_INSIGHTS]
      : grantsFor(exam, subject, message);
    return { findings: [{ check: "logs", subject, status: "failed", message, commands }] };
  }
  const needed = survey.content === "pointer";
  const use = needed ? "Some spans only point to it." : "The traces that were tried do not need it.";
  const table = `${CONTENT_TABLE[survey.contentTable]}${needed || survey.contentTable !== "readable" ? ` ${use}` : ""}`;
  return {
    findings: [
      { check: "logs", subject, status: "ok", message: "Log Analytics answers queries." },
      agentsSeen(exam, subject, survey),
      { check: "content_table", subject, status: needed ? "warning" : "ok", message: table },
    ],
    seen: survey.agents.map((agent) => ({ ...agent, resourceId: subject })),
  };
}

/** Reads a few of an agent's traces as the job would. */
export async function checkAgent(
  exam: Examination,
  agent: Agent,
  resourceId: string,
): Promise<{ findings: Finding[]; candidates: Candidate[] }> {
  const subject = agent.name;
  exam.terminal.progress(`Reading traces of ${subject}`);
  const tried: Interaction[] = [];
  const request = {
    match: agent.match,
    window: exam.window,
    horizonMs: agent.horizonHours * HOUR,
    maxPool: TRACES_TRIED,
    earlierReads: [],
  };
  const scan = await logsSource(optionsOf(exam, resourceId))
    .scan(request, (one) => tried.push(one))
    .catch(expected);
  if (scan instanceof Error || scan.found === 0) {
    const advice = "Check its name or match in SPOTCHECK_AGENTS; for a quiet agent, try a longer --hours.";
    const message = scan instanceof Error ? scan.message : [...scan.notes, advice].join(" ");
    return {
      findings: [
        { check: "agent", subject, status: "failed", message, commands: grantsFor(exam, resourceId, message) },
      ],
      candidates: [],
    };
  }
  const whole = tried.filter((interaction) => !brokenReason(interaction));
  const hidden = whole.length === 0 || tried.some(({ withheld }) => withheld === "pointer");
  const message = [`${whole.length} of the ${counted(tried.length)} tried can be judged.`, ...scan.notes].join(" ");
  const status = hidden ? "failed" : scan.notes.length > 0 ? "warning" : "ok";
  return {
    findings: [
      { check: "agent", subject, status: "ok", message: `${counted(scan.found)} ${lately(exam)}.` },
      { check: "content", subject, status, message, commands: grantsFor(exam, resourceId, message) },
    ],
    candidates: whole.map((interaction) => ({ agent, interaction })),
  };
}
