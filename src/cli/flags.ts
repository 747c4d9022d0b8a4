// The flags that several commands share. Flags are only converted from text here; the library validates them.
import { type Command, Option } from "commander";
import { parseIfNumeric } from "../config/environment.ts";
import { MODES } from "../model/results.ts";

/** A command's flags are the options of its library method, plus these two. */
export type Flags<Options> = Options & { out?: string; json?: boolean };

export const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];

export const addOutFlag = (command: Command): Command =>
  command.option("--out <dir>", "use this folder for results and state instead of Blob Storage");

export const addAgentFlag = (command: Command): Command =>
  command.option("--agent <name>", "only this agent (repeatable)", repeated);

export const addPeriodFlags = (command: Command): Command =>
  command
    .option("--from <time>", "only windows that start at or after this time")
    .option("--to <time>", "only windows that start before this time");

export const addWhereFlag = (command: Command): Command =>
  command.option("--where <name=value>", "only this slice, such as tenant=acme (repeatable)", repeated);

export const addPairFlag = (command: Command): Command =>
  command.option("--pair-by <dimension>", "both sides ran the same tasks: pair them by this dimension, or by input");

export const addSourceFlags = (command: Command): Command =>
  addAgentFlag(command)
    .option("--traces <path>", "read this file, folder or glob instead of Application Insights (repeatable)", repeated)
    .addOption(
      new Option("--date-order <order>", "how to read 3/4/2026 in a CSV").choices(["day-first", "month-first"]),
    );

export const addTraceFlags = (command: Command): Command =>
  addSourceFlags(command)
    .option("--max-traces <n>", "the most traces judged per window", parseIfNumeric)
    .option("--random-share <share>", "the part of them that is drawn at random, 0 to 1", parseIfNumeric)
    .option("--max-pool <n>", "the most traces read per window", parseIfNumeric)
    .option("--mode <mode>", MODES.join(", "))
    .option("--seed <text>", "changes the sample")
    .option("--judge-url <url>", "judge with the chat model at this base URL")
    .option("--judge-model <name>", "the model that judges");

export const addSampleFlags = (command: Command): Command =>
  addOutFlag(addTraceFlags(command)).option("--json", "print one JSON line per agent and window, and nothing else");

export const addRunFlags = (command: Command): Command =>
  addSampleFlags(command).option("--retry-failed", "judge the picks of a stored run that lack a verdict");
