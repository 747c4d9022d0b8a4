import type { TokenCredential } from "@azure/identity";
import type { Terminal } from "../cli/terminal.ts";
import type { Settings } from "../config/settings.ts";
import { FormatError, ServiceError, UsageError } from "../util/errors.ts";
import type { Window } from "../util/time.ts";

export interface Finding {
  check:
    | "settings"
    | "token"
    | "logs"
    | "agents"
    | "agent"
    | "content"
    | "content_table"
    | "project"
    | "storage"
    | "queues"
    | "last_tick"
    | "judge";
  /** The resource or agent, where a check runs for each. */
  subject?: string;
  status: "ok" | "warning" | "failed" | "skipped";
  message: string;
  /** Lines for a POSIX shell that mend it, or that show what to set. */
  commands?: string[];
}

/** Who the tokens are for. */
export interface Caller {
  objectId: string | undefined;
  isUser: boolean;
}

/** What every check after the settings and the token works with. */
export interface Examination {
  terminal: Terminal;
  settings: Settings;
  credential: TokenCredential;
  /** Absent where no token could be had, or none is needed. */
  caller: Caller | undefined;
  window: Window;
}

/** The error as something to report. A fault in Spotcheck itself is thrown on. */
export function expected(error: unknown): Error {
  if (error instanceof ServiceError || error instanceof UsageError || error instanceof FormatError) return error;
  throw error;
}
