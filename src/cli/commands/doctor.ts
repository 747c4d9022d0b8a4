import { type Command, InvalidArgumentError } from "commander";
import { agentsValue } from "../../doctor/agents-value.ts";
import type { DoctorOptions } from "../../doctor/examine.ts";
import type { Finding } from "../../doctor/finding.ts";
import { repeated } from "../options.ts";
import { closingText, findingText } from "../render/doctor.ts";
import type { Terminal } from "../terminal.ts";

const MAX_HOURS = 720;

function parseHours(text: string): number {
  if (!(Number(text) > 0 && Number(text) <= MAX_HOURS))
    throw new InvalidArgumentError(`Allowed: above 0, up to ${MAX_HOURS}.`);
  return Number(text);
}

async function doctor(terminal: Terminal, options: DoctorOptions & { json?: boolean }): Promise<void> {
  const { examine } = await import("../../doctor/examine.ts");
  const checks: Finding[] = [];
  const agents = await examine(terminal, options, (...findings) => {
    checks.push(...findings.map((finding) => ({ ...finding, commands: finding.commands ?? [] })));
    if (!options.json) for (const finding of findings) terminal.print(findingText(finding));
  });
  const failures = checks.filter(({ status }) => status === "failed").length;
  const value = agentsValue(agents, terminal.env.APPINSIGHTS_RESOURCE_ID?.trim().replace(/\/$/, ""));
  const report = { format: 1, passed: failures === 0, checks, agents, agentsValue: value ?? null };
  terminal.print(options.json ? JSON.stringify(report) : closingText(failures, value));
  if (failures > 0) terminal.fail();
}

export function addDoctorCommand(program: Command, terminal: Terminal): void {
  program
    .command("doctor")
    .description("try each setting, role and table, and say how to mend what fails")
    .option("--agent <name>", "only this agent (repeatable)", repeated)
    .option("--hours <n>", "how far back to look for traces", parseHours, 24)
    .option("--judge-one", "also have one trace judged, which is paid for and proves the project's own access")
    .option("--json", "print one line of JSON")
    .action((options: DoctorOptions) => doctor(terminal, options));
}
