import { LOCAL_SETTINGS, readLocalSettings } from "../config/environment.ts";
import { isRecord } from "../util/collections.ts";
import { reportError, runProgram } from "./program.ts";
import { openTerminal } from "./terminal.ts";

let outputError = false;
// `spotcheck … 2>&1 | head` closes both pipes early. The work goes on, as it may have been paid for.
process.stderr.on("error", () => {});
process.stdout.on("error", (error) => {
  if (isRecord(error) && error.code === "EPIPE") return;
  // Output that is lost in any other way, such as to a full disk, fails the command once its work is done.
  if (!outputError) process.once("exit", () => (process.exitCode = reportError(error, terminal)));
  outputError = true;
});

const terminal = openTerminal();
try {
  // The Azure SDKs read process.env too, so the file is copied into it. A variable that is already set wins.
  for (const [name, value] of Object.entries(readLocalSettings(LOCAL_SETTINGS))) process.env[name] ??= value;
  process.exitCode = await runProgram(process.argv.slice(2), terminal);
} catch (error) {
  process.exitCode = reportError(error, terminal);
} finally {
  terminal.close();
}
