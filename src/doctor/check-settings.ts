// The first two checks, on which all others depend: the settings are valid, and signing in works.
import { once } from "node:events";
import type { TokenCredential } from "@azure/identity";
import * as z from "zod";
import type { AgentEntry } from "../config/agent.ts";
import { NO_SETTINGS_FILE } from "../config/environment.ts";
import { hasJudge } from "../config/evaluators.ts";
import { judgeSamples } from "../config/modes.ts";
import type { Settings } from "../config/settings.ts";
import type { Environment } from "../util/credential.ts";
import { SECOND } from "../util/time.ts";
import { LIST_APP_INSIGHTS, LIST_PROJECTS } from "./az.ts";
import { asFailure, type Caller, type Finding } from "./finding.ts";

type LoadSettings = (env: Environment, options: { agent?: string[] }, fallbackAgents: AgentEntry[]) => Settings;

interface SettingsCheck {
  findings: Finding[];
  /** Absent if nothing more can be tried. */
  settings: Settings | undefined;
  /** False if no agent is configured. `settings.agents` then holds one placeholder with the default settings. */
  agentsNamed: boolean;
}

const ANY_AGENT = { name: "(any agent)" };

/** Invalid settings are parsed again without these, group by group, so that one mistake does not hide other checks. */
const IGNORED_IN_TURN = [
  [
    "SPOTCHECK_CONFIG",
    "AGENT_ID",
    "SPOTCHECK_AGENTS",
    "SPOTCHECK_DEFAULTS",
    "SPOTCHECK_SCHEDULE",
    "SPOTCHECK_WEBHOOK_URL",
    "SPOTCHECK_WEB",
    "SPOTCHECK_WEB_URL",
    "SPOTCHECK_SCORES_CONNECTION_STRING",
    "TRACE_LOOKBACK_HOURS",
  ],
  ["AZURE_AI_PROJECT_ENDPOINT", "SPOTCHECK_JUDGE_URL", "SPOTCHECK_JUDGE_KEY"],
];

function* findMissingSettings({ agents, agentWebhooks }: Settings, agentsNamed: boolean): Generator<Finding> {
  if (!agentsNamed) {
    yield {
      check: "settings",
      status: "warning",
      message: "SPOTCHECK_AGENTS is not set, and no spotcheck.yaml lists agents, so the job would watch no agent.",
    };
  }
  if (agents.some((agent) => !agent.appInsightsResourceId && !judgeSamples(agent.mode))) {
    const message = "APPINSIGHTS_RESOURCE_ID is not set. Set it to the resource that holds the traces, one of:";
    yield { check: "settings", status: "failed", message, commands: [LIST_APP_INSIGHTS] };
  }
  for (const { name, webhookSetting: setting } of agents) {
    if (!setting || agentWebhooks?.has(setting)) continue;
    yield {
      check: "settings",
      status: "warning",
      message: `${setting} holds no https:// URL, so the notices of ${name} would wait.`,
    };
  }
  const unjudged = agents.filter((agent) => !hasJudge(agent));
  if (unjudged.length > 0) {
    yield {
      check: "settings",
      status: unjudged.some((agent) => judgeSamples(agent.mode)) ? "failed" : "warning",
      message:
        "No judge is set, so nothing can be judged. For any chat model, set SPOTCHECK_JUDGE_URL and SPOTCHECK_JUDGE_MODEL. " +
        "For Foundry, set AZURE_AI_PROJECT_ENDPOINT. It is https://<account>.services.ai.azure.com/api/projects/<project>, for one of:",
      commands: [LIST_PROJECTS],
    };
  }
}

export function checkSettings(env: Environment, agent: string[] | undefined, load: LoadSettings): SettingsCheck {
  function tryLoad(options: { agent?: string[] }, ignored: string[]): Settings | Error {
    const kept = Object.fromEntries(Object.entries(env).filter(([name]) => !ignored.includes(name)));
    if (ignored.includes("SPOTCHECK_CONFIG")) kept.SPOTCHECK_CONFIG = NO_SETTINGS_FILE;
    try {
      return load(kept, options, [ANY_AGENT]);
    } catch (error) {
      return asFailure(error);
    }
  }

  const settings = tryLoad({ agent }, []);
  if (settings instanceof Error) {
    const retries = IGNORED_IN_TURN.map((_, i) => tryLoad({}, IGNORED_IN_TURN.slice(0, i + 1).flat()));
    return {
      findings: settings.message.split("\n").map((message) => ({ check: "settings", status: "failed", message })),
      settings: retries.find((one): one is Settings => !(one instanceof Error)),
      agentsNamed: false,
    };
  }
  const agentsNamed = settings.agents[0]?.name !== ANY_AGENT.name;
  const findings = [...findMissingSettings(settings, agentsNamed)];
  if (findings.length === 0) findings.push({ check: "settings", status: "ok", message: "All are set and valid." });
  return { findings, settings, agentsNamed };
}

const TOKEN_DEADLINE_MS = 60 * SECOND;

const claim = z.string().optional().catch(undefined);
const claimsSchema = z.object({ oid: claim, tid: claim, upn: claim, scp: claim, idtyp: claim });

/** The claims only serve to name the caller, because Azure does not promise that a token can be decoded. */
function readClaims(token: string): z.infer<typeof claimsSchema> {
  try {
    return claimsSchema.parse(JSON.parse(Buffer.from(token.split(".")[1] ?? "", "base64url").toString()));
  } catch {
    return {};
  }
}

/** Returns the token audience of the first configured service that needs a token. */
function chooseAudience({ agents, logsAudience, storage, hostStorage }: Settings): string | undefined {
  if (agents.some((agent) => agent.appInsightsResourceId)) return logsAudience ?? "https://api.loganalytics.io";
  if (agents.some((agent) => agent.projectEndpoint)) return "https://ai.azure.com";
  return [storage, hostStorage].some((account) => account && "blobUrl" in account)
    ? "https://storage.azure.com"
    : undefined;
}

export async function checkToken(
  settings: Settings,
  credential: TokenCredential,
  env: Environment,
): Promise<{ finding: Finding; caller?: Caller }> {
  const audience = chooseAudience(settings);
  if (!audience)
    return { finding: { check: "token", status: "skipped", message: "No setting names a service to sign in to." } };

  const abortSignal = AbortSignal.timeout(TOKEN_DEADLINE_MS);
  const answer = await Promise.race([
    credential.getToken(`${audience}/.default`, { abortSignal }).catch(asFailure),
    once(abortSignal, "abort").then(() => null),
  ]);
  if (!answer || answer instanceof Error) {
    const cause = answer?.message ?? `No token for ${audience} came within ${TOKEN_DEADLINE_MS / SECOND} seconds.`;
    const signIn = /managedidentity/i.test(env.AZURE_TOKEN_CREDENTIALS ?? "")
      ? ["unset AZURE_TOKEN_CREDENTIALS", "az login"]
      : ["az login"];
    const message = `${cause}\nChecks that need a token are left out. On your own machine, sign in:`;
    return { finding: { check: "token", status: "failed", message, commands: signIn } };
  }

  const { oid, tid, upn, scp, idtyp } = readClaims(answer.token);
  const isUser = idtyp === "user" || scp !== undefined;
  const who = upn ?? (oid ? `the ${isUser ? "user" : "app"} ${oid}` : "an identity that the token does not name");
  const message = `Signed in as ${who}${tid ? `, in the tenant ${tid}` : ""}. The checks below are of this identity's access.`;
  return { finding: { check: "token", status: "ok", message }, caller: { objectId: oid, isUser } };
}
