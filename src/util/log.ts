export type LogLevel = "info" | "warn" | "error";

/** `tick_done` and `alert` feed the Azure Monitor rules in infra/, so their names are a contract. */
export type LogEvent =
  | "tick_done"
  | "run_started"
  | "run_done"
  | "alert"
  | "past_alert"
  | "recovered"
  | "problem"
  | "check_errored"
  | "issues_delayed"
  | "scores_unsent";

export interface LogEntry {
  event: LogEvent;
  /** For a person. Never users' text or a judge's reason. */
  message: string;
  agent?: string;
  run?: string;
  [field: string]: string | number | boolean | undefined;
}

export type Log = (level: LogLevel, entry: LogEntry) => void;

export const logLine = (entry: LogEntry): string => JSON.stringify({ app: "spotcheck", ...entry });

/** Says how far a long step has come; `total` is absent while unknown. */
export type Progress = (step: string, done?: number, total?: number) => void;
