import { Command, CommanderError } from "commander";
import manifest from "../../package.json" with { type: "json" };
import { errorMessage, UsageError } from "../util/errors.ts";
import { addBackfillCommand } from "./commands/backfill.ts";
import { addCalibrateCommand } from "./commands/calibrate.ts";
import { addCompareCommand } from "./commands/compare.ts";
import { addDoctorCommand } from "./commands/doctor.ts";
import { addEraseCommand } from "./commands/erase.ts";
import { addExplainCommand } from "./commands/explain.ts";
import { addExportCommand } from "./commands/export.ts";
import { addGateCommand } from "./commands/gate.ts";
import { addInitCommand } from "./commands/init.ts";
import { addIssuesCommand } from "./commands/issues.ts";
import { addLabelCommand } from "./commands/label.ts";
import { addMcpCommand } from "./commands/mcp.ts";
import { addRejudgeCommand } from "./commands/rejudge.ts";
import { addReplayCommand } from "./commands/replay.ts";
import { addReportCommand } from "./commands/report.ts";
import { addReviewCommand } from "./commands/review.ts";
import { addRunCommand } from "./commands/run.ts";
import { addSampleCommand } from "./commands/sample.ts";
import { addServeCommand } from "./commands/serve.ts";
import { addShowCommand } from "./commands/show.ts";
import type { Terminal } from "./terminal.ts";

/** By task, in the order in which a new user meets them. */
const COMMANDS = {
  "Set up": [addInitCommand, addDoctorCommand, addSampleCommand],
  Measure: [addRunCommand, addBackfillCommand, addServeCommand, addReportCommand],
  "Find what goes wrong": [addIssuesCommand, addExplainCommand, addShowCommand, addMcpCommand],
  "Try a fix": [addExportCommand, addReplayCommand, addCompareCommand, addGateCommand],
  "Check the judge": [addReviewCommand, addLabelCommand, addCalibrateCommand, addRejudgeCommand],
  Privacy: [addEraseCommand],
};

const EXIT = { done: 0, failed: 1, badUsage: 2 } as const;

/** Says what went wrong, unless commander already has, and returns the exit code. */
export function reportError(error: unknown, terminal: Pick<Terminal, "say">): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.done : EXIT.badUsage;
  terminal.say(errorMessage(error));
  return error instanceof UsageError ? EXIT.badUsage : EXIT.failed;
}

export function createProgram(terminal: Terminal): Command {
  const program = new Command("spotcheck")
    .description(manifest.description)
    .version(manifest.version)
    .option("--config <file>", "with any command: read this file in place of spotcheck.yaml, or none")
    .on("option:config", (file: string) => (terminal.env = { ...terminal.env, SPOTCHECK_CONFIG: file }))
    .configureHelp({ subcommandTerm: (command) => command.name() })
    .exitOverride()
    .configureOutput({
      writeOut: (text) => terminal.print(text.trimEnd()),
      writeErr: (text) => terminal.say(text.trimEnd()),
    });
  for (const [task, commands] of Object.entries(COMMANDS)) {
    program.commandsGroup(`${task}:`);
    for (const addCommand of commands) addCommand(program, terminal);
  }
  return program.commandsGroup("More:").helpCommand("help [command]", "list a command's flags");
}

/** Runs one command line and returns its exit code. */
export async function runProgram(args: string[], io: Omit<Terminal, "fail">): Promise<number> {
  let code: number = EXIT.done;
  function fail(message?: string): void {
    if (message !== undefined) io.say(message);
    code = EXIT.failed;
  }
  const terminal: Terminal = { ...io, fail };
  try {
    await createProgram(terminal).parseAsync(args, { from: "user" });
    return code;
  } catch (error) {
    return reportError(error, terminal);
  }
}
