// Turns the environment and the settings file into validated settings. One error names everything that is wrong.
import type { Mode } from "../model/results.ts";
import { getOwn } from "../util/collections.ts";
import type { Environment } from "../util/credential.ts";
import { suggestion } from "../util/suggest.ts";
import { type Agent, type AgentEntry, DEFAULTS, isSafeUrl, judgeUrlSchema, type SharedKeys } from "./agent.ts";
import { listCheckNames } from "./check-schema.ts";
import { DEFAULT_SCHEDULE, isSchedule, readValues, type SettingName, type SettingValues } from "./environment.ts";
import type { JudgeName } from "./evaluator-schema.ts";
import { DEFAULT_CONVERSATION_EVALUATORS } from "./evaluator-schema.ts";
import {
  chosenJudge,
  evaluatorsByJudge,
  hasJudge,
  judgeEndpoint,
  judgingProblems,
  splitComposite,
} from "./evaluators.ts";
import { mergeLayers, readLayers } from "./layers.ts";
import { judgeSamples } from "./modes.ts";
import { Problems } from "./problems.ts";
import { parseScoresTarget, type ScoresTarget } from "./scores.ts";

/** Where a storage account is: a connection string, or service URLs that take the app's identity. */
export type StorageAccount = { connectionString: string } | { blobUrl: string; queueUrl: string };

export interface Settings {
  agents: Agent[];
  /** Holds the two containers. */
  storage?: StorageAccount;
  /** The Functions host's account, which holds the queues. */
  hostStorage?: StorageAccount;
  logsEndpoint?: string;
  logsAudience?: string;
  webhookUrl?: string;
  /** The URLs of the settings that agents name in `webhookSetting`, as far as they hold one. */
  agentWebhooks?: Map<string, string>;
  /** The address of the served report. */
  webUrl?: string;
  /** A secret, so it is kept apart from the agents, which plans store. */
  judgeKey?: { url: string; key: string };
  /** A secret too. */
  scores?: ScoresTarget;
}

const ACCOUNT_NAME = /^[a-z0-9]{3,24}$/;
const CONNECTION_STRING = /(^|;)\s*(AccountName|BlobEndpoint|UseDevelopmentStorage)=/i;

const atBlobUrl = (blobUrl: string): StorageAccount => ({ blobUrl, queueUrl: blobUrl.replace(".blob.", ".queue.") });

function parseAccount(values: SettingValues, setting: SettingName, problems: Problems): StorageAccount | undefined {
  const value = values[setting];
  if (value === undefined) return undefined;
  if (CONNECTION_STRING.test(value)) return { connectionString: value };
  if (ACCOUNT_NAME.test(value)) return atBlobUrl(`https://${value}.blob.core.windows.net`);
  if (isSafeUrl(value) && !value.includes("?")) return atBlobUrl(value);
  const allowed =
    "a storage account's name (3 to 24 lower-case letters and digits), its blob URL, or a connection string";
  // A mangled connection string still holds its key.
  problems.refuse(setting, /^[\w .-]{1,40}$/.test(value) ? value : "(hidden, as it may hold a key)", allowed);
  return undefined;
}

function hostAccount(values: SettingValues, problems: Problems): StorageAccount | undefined {
  const account =
    parseAccount(values, "AzureWebJobsStorage", problems) ??
    parseAccount(values, "AzureWebJobsStorage__blobServiceUri", problems) ??
    parseAccount(values, "AzureWebJobsStorage__accountName", problems);
  const queueUrl = values.AzureWebJobsStorage__queueServiceUri;
  return account && queueUrl && "queueUrl" in account ? { ...account, queueUrl } : account;
}

export function storageAccounts(values: SettingValues, problems: Problems): Pick<Settings, "storage" | "hostStorage"> {
  const hostStorage = hostAccount(values, problems);
  return { hostStorage, storage: parseAccount(values, "SPOTCHECK_STORAGE", problems) ?? hostStorage };
}

export interface ParseOptions {
  /** Command-line flags, which win over every setting. */
  overrides?: SharedKeys & { judgeUrl?: string };
  defaultMode?: Mode;
  /** The agents to take where the settings name none. */
  fallbackAgents?: AgentEntry[];
}

function checkPlainValues(values: SettingValues, problems: Problems): void {
  const schedule = values.SPOTCHECK_SCHEDULE;
  if (schedule && !isSchedule(schedule)) {
    problems.refuse(
      "SPOTCHECK_SCHEDULE",
      schedule,
      `NCRONTAB of six fields, seconds first, such as ${DEFAULT_SCHEDULE}`,
    );
  }
  for (const setting of ["SPOTCHECK_LOGS_ENDPOINT", "SPOTCHECK_LOGS_AUDIENCE"] as const) {
    const url = values[setting];
    if (url && !(url.startsWith("https://") && isSafeUrl(url))) problems.refuse(setting, url, "an https:// URL");
  }
  const { SPOTCHECK_WEB: web, SPOTCHECK_WEB_URL: webUrl } = values;
  if (web && !/^(true|false)$/i.test(web)) problems.refuse("SPOTCHECK_WEB", web, "true or false");
  if (webUrl && !isSafeUrl(webUrl)) problems.refuse("SPOTCHECK_WEB_URL", webUrl, "an https:// URL");
  if (values.SPOTCHECK_WEBHOOK_URL && !isSafeUrl(values.SPOTCHECK_WEBHOOK_URL)) {
    problems.refuse("SPOTCHECK_WEBHOOK_URL", "(hidden, as it is a secret)", "an https:// URL");
  }
}

/** One that is missing stops nothing else, since most commands send no notice and need not be given the secret. */
const readAgentWebhooks = (agents: Agent[], env: Environment): Map<string, string> =>
  new Map(
    agents.flatMap(({ webhookSetting: name = "" }) => {
      const url = getOwn(env, name)?.trim() ?? "";
      return isSafeUrl(url) ? [[name, url]] : [];
    }),
  );

function parseChatEndpoint(values: SettingValues, flag: string | undefined, problems: Problems) {
  const given = flag ?? values.SPOTCHECK_JUDGE_URL;
  // What is wrong with it may be that it holds a secret.
  const url =
    given && problems.check("SPOTCHECK_JUDGE_URL", given.replace(/(?<=\/\/).*(?=@)|(?<=\?).*/g, "…"), judgeUrlSchema);
  const key = values.SPOTCHECK_JUDGE_KEY;
  // The key belongs to the URL in the settings. A flag that names another endpoint does not get it.
  const isKeyed = url === (judgeUrlSchema.safeParse(values.SPOTCHECK_JUDGE_URL).data ?? url);
  if (url && key && isKeyed && !isSafeUrl(url)) {
    problems.refuse(
      "SPOTCHECK_JUDGE_URL",
      url,
      "https://, since SPOTCHECK_JUDGE_KEY is set and would travel in the clear",
    );
  }
  if (key && !/^[!-~]+$/.test(key))
    problems.refuse("SPOTCHECK_JUDGE_KEY", "(hidden)", "ASCII characters, without spaces");
  return { judgeUrl: url, judgeKey: url && key && isKeyed ? { url, key } : undefined };
}

/** `judgeModel` names the model of the agent's own judge. Under Foundry, a chat evaluator goes by SPOTCHECK_JUDGE_MODEL. */
function withChatJudge(agent: Agent, judgeUrl: string | undefined, model: { own?: string; setting?: string }): Agent {
  const chat = { ...agent, judgeUrl };
  if (!judgeUrl || !evaluatorsByJudge(chat).has("chat")) return agent;
  const isOwnJudge = chosenJudge({ name: "" }, chat) === "chat";
  return { ...chat, chatModel: (isOwnJudge ? model.own : undefined) ?? model.setting ?? agent.judgeModel };
}

/** A floor under a misspelt name would silently guard nothing. One from the defaults need only fit some agent. */
function checkFloors(agents: Agent[], problems: Problems): void {
  for (const { floor } of agents) {
    if (typeof floor !== "object") continue;
    const known = agents
      .filter((agent) => agent.floor === floor)
      .flatMap((agent) => [...agent.evaluators.map(({ name }) => name), ...listCheckNames(agent)]);
    for (const name of Object.keys(floor).filter((name) => !known.includes(name))) {
      problems.add(
        `floor names the evaluator ${JSON.stringify(name)}.${suggestion(name, known)} Allowed: ${[...new Set(known)].join(", ")}.`,
      );
    }
  }
}

/** Floors and alerts know a check and an evaluator by name alone. */
function checkNamesOfChecks(agents: Agent[], problems: Problems): void {
  for (const { checks = [], evaluators } of agents) {
    for (const { name } of checks.filter((check) => evaluators.some((one) => one.name === check.name))) {
      problems.refuse("A check's name", name, "a name that none of the agent's evaluators has");
    }
  }
}

/** Throws one `UsageError` that names every bad setting. What is merely absent is for `requireSettings` to judge. */
export function parseSettings(env: Environment, options: ParseOptions = {}): Settings {
  const problems = new Problems();
  const values = readValues(env, problems);
  const layers = readLayers(values, problems);
  const accounts = storageAccounts(values, problems);
  checkPlainValues(values, problems);
  const { judgeUrl: urlFlag, ...overrides } = options.overrides ?? {};
  const { judgeUrl, judgeKey } = parseChatEndpoint(values, urlFlag, problems);
  const scores = parseScoresTarget(values.SPOTCHECK_SCORES_CONNECTION_STRING, problems);
  problems.throwIfAny();

  const agents = (layers.entries.length > 0 ? layers.entries : (options.fallbackAgents ?? [])).map((entry): Agent => {
    const own = layers.of(entry.name);
    // Naming a chat endpoint on the command line is a request to use it, even where Foundry is configured.
    const flags = { name: entry.name, ...overrides, ...(urlFlag && { judge: "chat" as const }) };
    const keys = { ...entry, ...mergeLayers(own), ...flags };
    const named = (keys.match?.id ?? keys.match?.name ?? keys.match?.service) !== undefined;
    const match = named ? { ...keys.match } : { name: entry.name, ...keys.match };
    const agent = { ...DEFAULTS, mode: options.defaultMode ?? DEFAULTS.mode, ...keys, match };
    agent.evaluators = agent.evaluators.flatMap(splitComposite);
    if (agent.unit === "conversation") {
      if (!keys.evaluators)
        agent.evaluators = DEFAULT_CONVERSATION_EVALUATORS[chosenJudge({ name: "" }, { ...agent, judgeUrl })];
      // By id, Foundry would read only one of the turns.
      if (agent.mode === "traces") agent.mode = "inline";
    }
    // By id, Foundry would read the trace itself, unredacted.
    if (agent.redact && !judgeSamples(agent.mode)) agent.mode = "inline";
    const { judgeModel } = { ...mergeLayers(own.filter(({ isFallback }) => !isFallback)), ...overrides };
    return withChatJudge(agent, judgeUrl, { own: judgeModel, setting: values.SPOTCHECK_JUDGE_MODEL });
  });
  for (const agent of agents) for (const problem of judgingProblems(agent)) problems.add(problem);
  checkFloors(agents, problems);
  checkNamesOfChecks(agents, problems);
  problems.throwIfAny();

  return {
    agents,
    ...accounts,
    logsEndpoint: values.SPOTCHECK_LOGS_ENDPOINT,
    logsAudience: values.SPOTCHECK_LOGS_AUDIENCE,
    webhookUrl: values.SPOTCHECK_WEBHOOK_URL,
    agentWebhooks: readAgentWebhooks(agents, env),
    webUrl: values.SPOTCHECK_WEB_URL,
    judgeKey,
    scores,
  };
}

export type Need = "agents" | "traces" | "judge" | "hostStorage";

/** Names, in one message, every setting that this use of Spotcheck needs and lacks. */
export function requireSettings(settings: Settings, needs: Need[], given: Readonly<Record<string, unknown>>): void {
  const problems = new Problems();
  const { agents } = settings;
  const lacks = (setting: string, isLacking: (agent: Settings["agents"][number]) => boolean): boolean =>
    agents.length === 0 ? !given[setting] : agents.some(isLacking);

  if (needs.includes("agents") && agents.length === 0) {
    problems.add(
      "SPOTCHECK_AGENTS (or AGENT_ID) is not set. Name the agents to watch, such as: support, billing:3. " +
        "Or list them in spotcheck.yaml, which `spotcheck init` writes.",
    );
  }
  if (
    needs.includes("traces") &&
    lacks("APPINSIGHTS_RESOURCE_ID", (agent) => !agent.appInsightsResourceId && !judgeSamples(agent.mode))
  ) {
    problems.add("APPINSIGHTS_RESOURCE_ID is not set. It is the Application Insights resource that holds the traces.");
  }
  // Going without a judge is allowed only where no setting has asked for one.
  const lacksJudge = (judge: JudgeName): boolean =>
    agents.some((agent) =>
      agent.evaluators.some(
        (setting) =>
          chosenJudge(setting, agent) === judge &&
          !judgeEndpoint(judge, agent) &&
          (needs.includes("judge") || judgeSamples(agent.mode) || hasJudge(agent) || (setting.judge ?? agent.judge)),
      ),
    );
  const noneSet = agents.length === 0 && !given.AZURE_AI_PROJECT_ENDPOINT && !given.SPOTCHECK_JUDGE_URL;
  if (lacksJudge("foundry") || (noneSet && needs.includes("judge"))) {
    problems.add(
      "AZURE_AI_PROJECT_ENDPOINT is not set. It is the Foundry project that judges, with the model that " +
        "AZURE_AI_MODEL_DEPLOYMENT_NAME names. For any chat model instead, set SPOTCHECK_JUDGE_URL and SPOTCHECK_JUDGE_MODEL.",
    );
  }
  if (lacksJudge("chat"))
    problems.add('SPOTCHECK_JUDGE_URL is not set, though "judge" is "chat". It is the base URL of that API.');
  if (needs.includes("hostStorage") && !settings.hostStorage) {
    problems.add("AzureWebJobsStorage (or AzureWebJobsStorage__accountName) is not set. Its account holds the queues.");
  }
  problems.throwIfAny();
}
