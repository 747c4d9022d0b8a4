import type { Finding } from "../../doctor/finding.ts";
import { shellQuoted } from "../../doctor/shell.ts";
import { plainText } from "../terminal.ts";

const INDENT = " ".repeat("warning  ".length);

/** An id or endpoint goes by its last part; commands and --json have the whole. */
function headingOf({ check, subject }: Finding): string {
  const ofAgent = ["agent", "content", "last_tick", "judge"].includes(check);
  const short = ofAgent ? subject : subject?.split("/").pop();
  return check.replace("_", " ") + (short ? ` (${short.replaceAll("\n", " ")})` : "");
}

export function findingText(finding: Finding): string {
  const { status, message, commands = [] } = finding;
  const label = status === "failed" ? "FAILED" : status;
  const lines = [...`${headingOf(finding)}: ${message}`.split("\n"), ...commands.map((command) => `  ${command}`)];
  return plainText(label.padEnd(INDENT.length) + lines.join(`\n${INDENT}`));
}

export function closingText(failures: number, agentsValue: string | undefined): string {
  const agents = agentsValue
    ? `To watch every agent that was seen:\n  export SPOTCHECK_AGENTS=${shellQuoted(agentsValue)}\n\n`
    : "";
  if (failures === 0) return `\n${agents}No check failed.`;
  return `\n${agents}${failures} ${failures === 1 ? "check" : "checks"} failed. A new role can take 10 minutes to apply.`;
}
