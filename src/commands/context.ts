// Connects the commands to the outside world: to the ports that the caller passed, or else to the real services.
import { resolve } from "node:path";
import type { TokenCredential } from "@azure/identity";
import { parseSettings } from "../config/settings.ts";
import type { Forecast } from "../judges/forecast.ts";
import type { Job, QueuedJob } from "../pipeline/job.ts";
import { folderStores } from "../storage/folder-store.ts";
import type { Store, Stores } from "../storage/store.ts";
import { type Environment, lazyCredential } from "../util/credential.ts";
import { UsageError } from "../util/errors.ts";
import { lazyAdapter } from "../util/lazily.ts";
import type { Log, Progress } from "../util/log.ts";

/** Something that a person should know, which is neither a result nor an error. */
export interface Note {
  code:
    | "no_window_due"
    | "backfill_planned"
    | "rejudge_planned"
    | "no_picks"
    | "sampled"
    | "no_agents"
    | "no_conversations"
    | "left_out"
    | "target_failed"
    | "replay_interrupted";
  /** Empty if the note is about no agent. */
  agent: string;
  message: string;
  /** What a dry run would have judged, and at what cost. */
  forecast?: Forecast;
}

export interface SpotcheckOptions {
  /** The settings, by the names of their environment variables. By default `process.env`. */
  env?: Environment;
  /** The settings file, or "none". By default `spotcheck.yaml` in the working folder, if it exists. */
  config?: string;
  /** A folder for results and state, instead of Blob Storage. */
  out?: string;
  /** Results and state, instead of a folder or Blob Storage. */
  stores?: Stores;
  /** Gives an agent's traces, instead of Application Insights. */
  traceSource?: Job["traceSource"];
  /** Judges by name, instead of the built-in ones. */
  judges?: Partial<Job["judges"]>;
  /** Where the handlers leave work for later, instead of the Functions host's queues. */
  queues?: Pick<QueuedJob, "polls" | "windows">;
  credential?: TokenCredential;
  /** The clock, in Unix milliseconds. */
  now?: () => number;
  log?: Log;
  onProgress?: Progress;
  onNote?: (note: Note) => void;
}

/** The first argument of every command. */
export interface Context extends Pick<SpotcheckOptions, "traceSource" | "judges" | "queues"> {
  env: Environment;
  credential: TokenCredential;
  now: () => number;
  log: Log;
  progress: Progress;
  note: (note: Note) => void;
  stores: () => Stores;
  folder: () => string | undefined;
}

/** Where results and state go when neither `out` nor a storage account is given. */
export const DEFAULT_FOLDER = "spotcheck-out";

export function createContext(options: SpotcheckOptions): Context {
  const { env = process.env, out, stores, now = Date.now, credential = lazyCredential(env) } = options;
  const { log = () => {}, onProgress: progress = () => {}, onNote: note = () => {} } = options;
  if (out !== undefined && stores) throw new UsageError("Pass either out or stores, not both.");
  const findAccount = () => (out === undefined ? parseSettings(env).storage : undefined);

  function openStores(): Stores {
    const account = findAccount();
    if (!account) return folderStores(out ?? DEFAULT_FOLDER);
    const container = (name: keyof Stores): Store =>
      lazyAdapter<Omit<Store, "removeDrafts" | "folder">>(
        { read: true, write: true, version: true, readStream: true, writeStream: true, remove: true, list: true },
        async () => {
          const { blobStores } = await import("../storage/azure.ts");
          return blobStores(account, credential)[name];
        },
      );
    return { results: container("results"), state: container("state") };
  }

  return {
    ...options,
    env,
    credential,
    now,
    log,
    progress,
    note,
    stores: () => stores ?? openStores(),
    folder: () => (stores || findAccount() ? undefined : resolve(out ?? DEFAULT_FOLDER)),
  };
}
