import { settingsOf } from "../cli/options.ts";
import type { Terminal } from "../cli/terminal.ts";
import { judgeSamples } from "../config/modes.ts";
import type { Settings } from "../config/settings.ts";
import { UsageError } from "../util/errors.ts";
import { LIST_APP_INSIGHTS, LIST_PROJECTS } from "./az.ts";
import type { Finding } from "./finding.ts";

export interface SettingsCheck {
  findings: Finding[];
  /** Absent if nothing more can be tried. */
  settings: Settings | undefined;
  /** False where `settings.agents` is one stand-in for whatever agents there may be. */
  agentsNamed: boolean;
}

const ANY_AGENT = { name: "(any agent)" };

/** What each failed attempt gives up, so that one bad setting does not hide the other checks. */
const GIVEN_UP = [
  [
    "AGENT_ID",
    "SPOTCHECK_AGENTS",
    "SPOTCHECK_DEFAULTS",
    "SPOTCHECK_SCHEDULE",
    "SPOTCHECK_WEBHOOK_URL",
    "TRACE_LOOKBACK_HOURS",
  ],
  ["AZURE_AI_PROJECT_ENDPOINT"],
];

function attempt(terminal: Terminal, agent: string[] | undefined, without: string[]): Settings | UsageError {
  const env = Object.fromEntries(Object.entries(terminal.env).filter(([name]) => !without.includes(name)));
  try {
    return settingsOf({ ...terminal, env }, { agent }, [ANY_AGENT]);
  } catch (error) {
    if (error instanceof UsageError) return error;
    throw error;
  }
}

function* absences({ agents }: Settings, agentsNamed: boolean): Generator<Finding> {
  if (!agentsNamed) {
    yield {
      check: "settings",
      status: "warning",
      message: "SPOTCHECK_AGENTS is not set, so the job would watch no agent.",
    };
  }
  if (agents.some((agent) => !agent.appInsightsResourceId && !judgeSamples(agent.mode))) {
    const message = "APPINSIGHTS_RESOURCE_ID is not set. Set it to the resource that holds the traces, one of:";
    yield { check: "settings", status: "failed", message, commands: [LIST_APP_INSIGHTS] };
  }
  const unjudged = agents.filter((agent) => !agent.projectEndpoint);
  if (unjudged.length > 0) {
    yield {
      check: "settings",
      status: unjudged.some((agent) => judgeSamples(agent.mode)) ? "failed" : "warning",
      message:
        "AZURE_AI_PROJECT_ENDPOINT is not set, so nothing can be judged. " +
        "It is https://<account>.services.ai.azure.com/api/projects/<project>, for one of:",
      commands: [LIST_PROJECTS],
    };
  }
}

const namesAgents = ({ agents }: Settings): boolean => agents[0]?.name !== ANY_AGENT.name;

export function checkSettings(terminal: Terminal, agent: string[] | undefined): SettingsCheck {
  const whole = attempt(terminal, agent, []);
  if (whole instanceof UsageError) {
    const findings = whole.message
      .split("\n")
      .map((message): Finding => ({ check: "settings", status: "failed", message }));
    const rest = GIVEN_UP.map((_, i) => attempt(terminal, undefined, GIVEN_UP.slice(0, i + 1).flat()));
    return {
      findings,
      settings: rest.find((one): one is Settings => !(one instanceof UsageError)),
      agentsNamed: false,
    };
  }
  const agentsNamed = namesAgents(whole);
  const findings = [...absences(whole, agentsNamed)];
  if (findings.length === 0) findings.push({ check: "settings", status: "ok", message: "All are set and valid." });
  return { findings, settings: whole, agentsNamed };
}
