import type { Command } from "commander";
import type { EraseOptions, EraseResult } from "../../commands/erase.ts";
import { addOutFlag, type Flags, repeated } from "../flags.ts";
import { openSpotcheck, sanitize, type Terminal } from "../terminal.ts";

function describeErasure({ dryRun, erasedAt, traceIds, places, foundryRuns, notes }: EraseResult): string {
  const count = `${traceIds.length} picked ${traceIds.length === 1 ? "trace" : "traces"}`;
  const heading =
    places.length > 0
      ? `${dryRun ? "Would erase" : "Erased"} the text of ${count} from:`
      : `Nothing stored belongs to these ids.${dryRun ? "" : " Their text will not be stored in future."}`;
  const lines = [...places, ...foundryRuns.map((id) => `Foundry's run ${id}, which is deleted whole`)];
  const record = erasedAt ? [`The erasure of these ids is recorded with the date ${erasedAt.slice(0, 16)}Z.`] : [];
  return sanitize([heading, ...lines.map((line) => `  ${line}`), ...record, ...notes].join("\n"));
}

export function addEraseCommand(program: Command, terminal: Terminal): void {
  addOutFlag(program.command("erase"))
    .description("remove a trace's, conversation's or user's text from all results and state, and keep the counts")
    .option("--trace-id <id>", "this trace (repeatable)", repeated)
    .option("--conversation <id>", "every turn of this conversation (repeatable)", repeated)
    .option("--user <id>", "every trace of this end user (repeatable)", repeated)
    .option("--dry-run", "only list what would be touched")
    .option("--json", "print one line of JSON")
    .action(async ({ out, json, ...options }: Flags<EraseOptions>) => {
      const result = await openSpotcheck(terminal, out).erase(options);
      terminal.print(json ? JSON.stringify(result) : describeErasure(result));
      for (const problem of result.problems) terminal.fail(`Not erased: ${problem}`);
    });
}
