import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import * as z from "zod";
import { type Agent, type AgentEntry, agentEntrySchema } from "../config/agent.ts";
import { findSettingsFile, NO_SETTINGS_FILE, SETTINGS_FILE } from "../config/environment.ts";
import { hasJudge, splitComposite } from "../config/evaluators.ts";
import { toAgentEntries } from "../doctor/check-traces.ts";
import { formatSettingsFile, suggestSettings, suggestWindow } from "../doctor/suggest-settings.ts";
import { surveyAgent } from "../doctor/survey-agent.ts";
import { describeForecast, type Forecast, forecastMonth } from "../judges/forecast.ts";
import { OWN_JUDGE_URL } from "../judges/own-judges.ts";
import { previewSample } from "../pipeline/planning.ts";
import { abridgeItem } from "../results/items.ts";
import { folderStores } from "../storage/folder-store.ts";
import { emptyWindowNote } from "../traces/notes.ts";
import { surveyTraces } from "../traces/sources/logs/logs-source.ts";
import { errorMessage, UsageError } from "../util/errors.ts";
import { HOUR, type Window } from "../util/time.ts";
import type { Context } from "./context.ts";
import { hoursOption } from "./doctor.ts";
import { type CommandJob, createAdhocTask, withJob } from "./job.ts";
import { loadSettings, parseOptions, traceOptions } from "./options.ts";

const initOptions = traceOptions.pick({ traces: true, dateOrder: true, agent: true }).extend({ hours: hoursOption });
export type InitOptions = z.input<typeof initOptions>;

export interface InitResult {
  path: string;
  /** What was written. */
  text: string;
  agents: { name: string; month?: Forecast }[];
  /** Whether the settings name a judge. If not, the forecasts are for a chat judge. */
  hasJudge: boolean;
}

/** Where no judge is set, the evaluators and the forecast are for this one, which is never called. */
const ANY_CHAT_JUDGE = { judge: "chat", judgeUrl: OWN_JUDGE_URL, chatModel: "any" } as const;
/** This many traces are enough to count the others and to measure the picks' prompts. */
const FORECAST_POOL = 1000;

async function findAgents(context: Context, window: Window): Promise<AgentEntry[]> {
  const { agents, logsEndpoint: endpoint, logsAudience: audience } = loadSettings(context.env, {}, [{ name: "any" }]);
  const resourceId = agents[0]?.appInsightsResourceId;
  if (context.traceSource) return [];
  if (!resourceId) throw new UsageError("Name a file with --traces, or set APPINSIGHTS_RESOURCE_ID.");
  context.progress("Reading Application Insights");
  const survey = await surveyTraces({ resourceId, credential: context.credential, endpoint, audience }, window);
  if (survey.agents.length === 0) context.note({ code: "no_agents", agent: "", message: emptyWindowNote({}, survey) });
  return toAgentEntries(
    survey.agents.map((agent) => ({ ...agent, resourceId })),
    resourceId,
  );
}

async function describeAgent(job: CommandJob, configured: Agent, period: Window) {
  const found: Agent = { ...configured, ...(!hasJudge(configured) && ANY_CHAT_JUDGE) };
  job.progress?.(`Reading the traces of ${found.name}`);
  const survey = await surveyAgent(job.traceSource(found), found, period);
  const settings = suggestSettings(found, survey);
  if (survey.read === 0) return { name: found.name, settings, about: ["No traces were found.", ...survey.notes] };

  const keys = agentEntrySchema.parse(Object.fromEntries(settings.map(({ key, value }) => [key, value])));
  const agent: Agent = { ...found, ...keys, match: found.match, mode: "inline" };
  agent.evaluators = agent.evaluators.flatMap(splitComposite);
  const task = createAdhocTask(job, { ...agent, maxPool: FORECAST_POOL });
  const preview = job.filesWindow ? task : { ...task, window: period };
  const { summary, forecast } = await previewSample(job, preview, { useMemory: false, abridge: abridgeItem });
  const { found: count = 0, thinned = 0, distinct = 0 } = summary.funnel ?? {};
  const judgeable = count && (distinct * count) / (count - thinned);
  // Traces without times, or of a few minutes, say nothing of the traffic, so every window is taken to be full.
  const showsTraffic = survey.hasTimes && period.to - period.from >= HOUR / 4;
  const ms = showsTraffic ? period.to - period.from : 1;
  const window = suggestWindow(agent, (judgeable * HOUR) / ms);
  const month = forecastMonth({ ...agent, lookbackHours: window.value }, forecast, judgeable, ms);
  const about = [
    `Turns read: ${survey.read} of ${survey.found.toLocaleString("en")}.`,
    ...(judgeable > 0
      ? [`A month${showsTraffic ? "" : " of full windows"}: ${describeForecast(month)}`]
      : ["None can be judged.", ...summary.notes]),
  ];
  return { name: agent.name, month, about, settings: showsTraffic ? [...settings, window] : settings };
}

/** The package's schema as a path from the settings file. This module lies two folders down, bundled or not. */
function findSchema(path: string): string {
  const schema = fileURLToPath(new URL("../../schemas/spotcheck.schema.json", import.meta.url));
  return relative(dirname(resolve(path)), schema).replaceAll("\\", "/");
}

/** Writes a settings file that suits the traces. Nothing is paid, and no text of theirs is written. */
export async function init(given: Context, input: InitOptions = {}): Promise<InitResult> {
  const { hours, ...options } = parseOptions(initOptions, input);
  const path = findSettingsFile(given.env.SPOTCHECK_CONFIG?.trim()) ?? SETTINGS_FILE;
  if (existsSync(path))
    throw new UsageError(`${path} exists, and is never overwritten. Move it away, or name another file with --config.`);
  // A preview only reads the state, and a new user may have no role on it yet. So it gets a folder that does not exist.
  const stores = folderStores(join(tmpdir(), randomUUID()));
  const context = { ...given, env: { ...given.env, SPOTCHECK_CONFIG: NO_SETTINGS_FILE }, stores: () => stores };
  const recent = { from: context.now() - Math.round(hours * HOUR), to: context.now() };
  const isNamed = options.traces !== undefined || loadSettings(context.env, options).agents.length > 0;
  const fallbackAgents = isNamed ? undefined : await findAgents(context, recent);

  return withJob(context, { ...options, fallbackAgents, needs: [] }, async (job) => {
    if (job.agents.length === 0) {
      const advice = options.traces ? "" : " Try a longer --hours, or name one with --agent.";
      throw new UsageError(`No agent was found, so nothing was written.${advice}`);
    }
    const agents = [];
    for (const agent of job.agents) agents.push(await describeAgent(job, agent, job.filesWindow ?? recent));
    const header = [
      `yaml-language-server: $schema=${findSchema(path)}`,
      "Spotcheck's settings. App settings win over this file. Keep secrets out of it.",
    ];
    const text = formatSettingsFile(header, agents);
    await writeFile(path, text, { flag: "wx" }).catch((cause: unknown) => {
      throw new UsageError(`Could not write ${path}: ${errorMessage(cause)}`, { cause });
    });
    return {
      path,
      text,
      agents: agents.map(({ name, month }) => ({ name, month })),
      hasJudge: job.agents.some(hasJudge),
    };
  });
}
