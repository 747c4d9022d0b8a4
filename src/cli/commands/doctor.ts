import type { Command } from "commander";
import type { DoctorOptions, DoctorReport } from "../../commands/doctor.ts";
import { LOCAL_SETTINGS, parseIfNumeric, readLocalSettings } from "../../config/environment.ts";
import { quoteForShell } from "../../doctor/az.ts";
import type { Finding } from "../../doctor/finding.ts";
import { addAgentFlag, type Flags } from "../flags.ts";
import { openSpotcheck, sanitize, type Terminal } from "../terminal.ts";

export function addDoctorCommand(program: Command, terminal: Terminal): void {
  addAgentFlag(program.command("doctor"))
    .description("try each setting, role and table, and say how to fix what fails")
    .option("--hours <n>", "how far back to look for traces (default: 24)", parseIfNumeric)
    .option("--judge-one", "also have one trace judged, which is paid for and proves the project's own access")
    .option("--out <dir>", "with --judge-one, leave out what was erased in this folder instead of in Blob Storage")
    .option("--json", "print one line of JSON")
    .action(async ({ json, out, ...options }: Flags<DoctorOptions>) => {
      const onFinding = json ? undefined : (finding: Finding) => terminal.print(formatFinding(finding));
      const local = readLocalSettings(LOCAL_SETTINGS);
      const localSettings = Object.keys(local).filter((name) => local[name] === terminal.env[name]);
      const report = await openSpotcheck(terminal, out).doctor(options, { onFinding, localSettings });
      terminal.print(json ? JSON.stringify(report) : formatConclusion(report));
      if (!report.passed) terminal.fail();
    });
}

const INDENT = " ".repeat("warning  ".length);

/** Shortens a resource id or an endpoint to its last segment. The commands and --json have all of it. */
function formatHeading({ check, subject }: Finding): string {
  const isAgentName = ["sources", "agent", "content", "last_tick", "judge"].includes(check);
  const short = isAgentName ? subject : subject?.split("/").pop();
  return check.replace("_", " ") + (short ? ` (${short.replaceAll("\n", " ")})` : "");
}

function formatFinding(finding: Finding): string {
  const { status, message, commands = [] } = finding;
  const label = status === "failed" ? "FAILED" : status;
  const lines = [...`${formatHeading(finding)}: ${message}`.split("\n"), ...commands.map((command) => `  ${command}`)];
  return sanitize(label.padEnd(INDENT.length) + lines.join(`\n${INDENT}`));
}

function formatConclusion({ checks, agentsValue }: DoctorReport): string {
  const failures = checks.filter(({ status }) => status === "failed").length;
  const agents = agentsValue
    ? `To watch every agent that was seen:\n  export SPOTCHECK_AGENTS=${quoteForShell(agentsValue)}\n\n`
    : "";
  if (failures === 0) return `\n${agents}No check failed.`;
  return `\n${agents}${failures} ${failures === 1 ? "check" : "checks"} failed. A new role can take 10 minutes to apply.`;
}
