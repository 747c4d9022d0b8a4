import type { TokenCredential } from "@azure/identity";
import type { Settings } from "../config/settings.ts";
import type { Stores } from "../storage/store.ts";
import { FormatError, ServiceError, UsageError } from "../util/errors.ts";
import type { Progress } from "../util/log.ts";
import type { Window } from "../util/time.ts";

export interface Finding {
  check:
    | "settings"
    | "sources"
    | "token"
    | "logs"
    | "agents"
    | "agent"
    | "content"
    | "content_table"
    | "cost"
    | "project"
    | "evaluator"
    | "chat_judge"
    | "content_filter"
    | "storage"
    | "queues"
    | "scores"
    | "web"
    | "last_tick"
    | "erased"
    | "judge";
  /** The resource or agent, where a check runs for each. */
  subject?: string;
  status: "ok" | "warning" | "failed" | "skipped";
  message: string;
  /** POSIX shell commands that fix the problem, or that show what to set. */
  commands?: string[];
}

/** The identity that is signed in. */
export interface Caller {
  objectId: string | undefined;
  isUser: boolean;
}

/** What every check after the settings and the token works with. */
export interface CheckContext {
  settings: Settings;
  credential: TokenCredential;
  /** Absent if signing in failed or is not needed. */
  caller: Caller | undefined;
  /** Where to look for traces. */
  window: Window;
  now: () => number;
  progress: Progress;
  stores: () => Stores;
  report: (finding: Finding) => void;
}

/** Returns an error that a check should report. Any other is a bug in Spotcheck, and is thrown again. */
export function asFailure(error: unknown): Error {
  if (error instanceof ServiceError || error instanceof UsageError || error instanceof FormatError) return error;
  throw error;
}
