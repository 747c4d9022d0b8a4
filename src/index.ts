// The library, which docs/reference/library.md describes. The command line and the functions both go through it.
import { type Context, createContext, type SpotcheckOptions } from "./commands/context.ts";
import { withOwnJudges } from "./judges/own-judges.ts";
import type { Item, Summary } from "./model/results.ts";
import { readItems } from "./results/repository.ts";

export type { BackfillOptions } from "./commands/backfill.ts";
export type { CalibrateOptions, Calibration } from "./commands/calibrate.ts";
export type { CompareOptions, Comparison } from "./commands/compare.ts";
export type { Note, SpotcheckOptions } from "./commands/context.ts";
export type { DoctorOptions, DoctorReport, Finding } from "./commands/doctor.ts";
export type { EraseOptions, EraseResult } from "./commands/erase.ts";
export type { ExplainOptions, Explanation } from "./commands/explain.ts";
export type { ExportOptions, ExportResult } from "./commands/export.ts";
export type { GateOptions, GateResult } from "./commands/gate.ts";
export type {
  AgentIssueList,
  ChangedIssue,
  GroupIssuesOptions,
  IgnoreIssueOptions,
  Issue,
  IssuesOptions,
  MergeIssuesOptions,
  RenameIssueOptions,
} from "./commands/issues.ts";
export type { InitOptions, InitResult } from "./commands/init.ts";
export type { RunCallbacks, RunResult } from "./commands/job.ts";
export type { LabelOptions, LabelResult } from "./commands/label.ts";
export type { ChangedVerdict, RejudgeComparison, RejudgeOptions, RejudgeSummary } from "./commands/rejudge.ts";
export type { ReplayOptions, ReplaySummary } from "./commands/replay.ts";
export type { ReportOptions, ReportResult } from "./commands/report.ts";
export type { ReviewOptions, ReviewResult } from "./commands/review.ts";
export type { RunCommandCallbacks, RunOptions } from "./commands/run.ts";
export type { SampleOptions, SampleSummary } from "./commands/sample.ts";
export type { ShownPick, ShowOptions } from "./commands/show.ts";
export type { Agent } from "./config/agent.ts";
export type { Judge } from "./judges/judge.ts";
export type { Interaction } from "./model/interaction.ts";
export type { Item, Summary } from "./model/results.ts";
export type { Queue, Store, Stores } from "./storage/store.ts";
export type { TraceSource } from "./traces/sources/source.ts";
export { FormatError, ServiceError, UsageError } from "./util/errors.ts";
export type { Log } from "./util/log.ts";

export type Spotcheck = ReturnType<typeof createSpotcheck>;

/** Reads no setting and calls no service until a method needs it. No method prints or exits. */
export function createSpotcheck(options: SpotcheckOptions = {}) {
  const { env: settings = process.env, config, judges = {} } = options;
  const env = config === undefined ? settings : { ...settings, SPOTCHECK_CONFIG: config };
  const context = createContext({ ...options, env: withOwnJudges(env, judges) });

  /** A method's module is loaded at its first call, so that start-up does not grow with the number of commands. */
  function method<Args extends unknown[], Result>(
    load: () => Promise<(context: Context, ...args: Args) => Result>,
    given = context,
  ) {
    return async (...args: Args): Promise<Awaited<Result>> => await (await load())(given, ...args);
  }

  return {
    init: method(async () => (await import("./commands/init.ts")).init),
    run: method(async () => (await import("./commands/run.ts")).run),
    sample: method(async () => (await import("./commands/sample.ts")).sample),
    backfill: method(async () => (await import("./commands/backfill.ts")).backfill),
    rejudge: method(async () => (await import("./commands/rejudge.ts")).rejudge),
    report: method(async () => (await import("./commands/report.ts")).report),
    compare: method(async () => (await import("./commands/compare.ts")).compare),
    explain: method(async () => (await import("./commands/explain.ts")).explain),
    show: method(async () => (await import("./commands/show.ts")).show),
    issues: method(async () => (await import("./commands/issues.ts")).issues),
    groupIssues: method(async () => (await import("./commands/issues.ts")).groupIssues),
    renameIssue: method(async () => (await import("./commands/issues.ts")).renameIssue),
    mergeIssues: method(async () => (await import("./commands/issues.ts")).mergeIssues),
    ignoreIssue: method(async () => (await import("./commands/issues.ts")).ignoreIssue),
    gate: method(async () => (await import("./commands/gate.ts")).gate),
    export: method(async () => (await import("./commands/export.ts")).exportDataset),
    replay: method(async () => (await import("./commands/replay.ts")).replay),
    review: method(async () => (await import("./commands/review.ts")).review),
    label: method(async () => (await import("./commands/label.ts")).label),
    calibrate: method(async () => (await import("./commands/calibrate.ts")).calibrate),
    erase: method(async () => (await import("./commands/erase.ts")).erase),
    // The doctor checks only the services that the program's own settings name.
    doctor: method(async () => (await import("./commands/doctor.ts")).doctor, { ...context, env }),

    /** What the timer and the queue functions call, under the functions' names. */
    handlers: {
      tick: method(async () => (await import("./commands/handlers.ts")).onTick),
      poll: method(async () => (await import("./commands/handlers.ts")).onPoll),
      pollPoison: method(async () => (await import("./commands/handlers.ts")).onPollPoison),
      window: method(async () => (await import("./commands/handlers.ts")).onWindow),
      windowPoison: method(async () => (await import("./commands/handlers.ts")).onWindowPoison),
    },

    /** The picks of a stored run, with their verdicts. `abridge` can drop from each what need not stay in memory. */
    items: async (summary: Summary, abridge?: (item: Item) => Item) =>
      readItems(context.stores().results, summary, abridge),
    /** The absolute path of the folder that holds the results, or `undefined` if they are not in a folder. */
    folder: context.folder,
  };
}
