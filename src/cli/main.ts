import { readLocalSettings } from "../config/environment.ts";
import { isRecord } from "../util/collections.ts";
import { reportError, runProgram } from "./program.ts";
import { openTerminal } from "./terminal.ts";

// `spotcheck … | head` closes the pipe early. The work goes on, as it may have been paid for.
process.stdout.on("error", (error) => {
  if (!isRecord(error) || error.code !== "EPIPE") throw error;
});

const terminal = openTerminal();
try {
  // The Azure SDKs read process.env too, so the file is copied into it. A variable that is already set wins.
  for (const [name, value] of Object.entries(readLocalSettings("local.settings.json"))) process.env[name] ??= value;
  process.exitCode = await runProgram(process.argv.slice(2), terminal);
} catch (error) {
  process.exitCode = reportError(error, terminal);
} finally {
  terminal.close();
}
