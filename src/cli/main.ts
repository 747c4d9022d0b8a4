import { readLocalSettings } from "../config/environment.ts";
import { isRecord } from "../util/collections.ts";
import { exitCodeFor, runProgram } from "./program.ts";
import { processTerminal } from "./terminal.ts";

// `spotcheck … | head` closes the pipe early. The work goes on, as it may have been paid for.
process.stdout.on("error", (error) => {
  if (!isRecord(error) || error.code !== "EPIPE") throw error;
});

const terminal = processTerminal();
try {
  // Into the real environment, where the Azure SDKs look too. What is set there wins.
  for (const [name, value] of Object.entries(readLocalSettings("local.settings.json"))) process.env[name] ??= value;
  process.exitCode = await runProgram(process.argv.slice(2), terminal);
} catch (error) {
  process.exitCode = exitCodeFor(error, terminal);
} finally {
  terminal.close();
}
