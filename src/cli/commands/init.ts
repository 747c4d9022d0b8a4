import type { Command } from "commander";
import type { InitOptions } from "../../commands/init.ts";
import { parseIfNumeric, SETTINGS_FILE } from "../../config/environment.ts";
import { quoteForShell } from "../../doctor/az.ts";
import { addSourceFlags, type Flags } from "../flags.ts";
import { openSpotcheck, sanitize, type Terminal } from "../terminal.ts";

const SET_A_JUDGE =
  "No judge is set, so a run gives only the free checks. For any chat model, set SPOTCHECK_JUDGE_URL and SPOTCHECK_JUDGE_MODEL.";

export function addInitCommand(program: Command, terminal: Terminal): void {
  addSourceFlags(program.command("init"))
    .description("write a spotcheck.yaml that suits your traces; nothing is paid")
    .option("--hours <n>", "how far back to read Application Insights (default: 24)", parseIfNumeric)
    .option("--json", "print one line of JSON")
    .action(async ({ json, ...options }: Flags<InitOptions>) => {
      const result = await openSpotcheck(terminal).init(options);
      if (json) return terminal.print(JSON.stringify(result));
      const { path, text, hasJudge } = result;
      const flags = [
        ...(path === SETTINGS_FILE ? [] : ["--config", path]),
        ...(options.traces ?? []).flatMap((file) => ["--traces", file]),
        ...(options.dateOrder ? ["--date-order", options.dateOrder] : []),
      ];
      const next = ["spotcheck run", ...flags.map(quoteForShell)].join(" ");
      terminal.print(
        sanitize([text, `Wrote ${path}.`, ...(hasJudge ? [] : [SET_A_JUDGE]), `Next: ${next}`].join("\n")),
      );
    });
}
