import { digest } from "../util/digest.ts";

export interface Stored {
  text: string;
  version: string;
}

/** Text under keys such as `latest/support.json`, with conditional writes. */
export interface Store {
  /** The absolute path of the folder that it is kept in, if it is kept in one. */
  folder?: string;
  read(key: string): Promise<Stored | undefined>;
  /**
   * Gives the new version, or `undefined` if the condition did not hold.
   * `ifVersion` is the version that must be there, or `null` if nothing may be; left out, the write always happens.
   */
  write(key: string, text: string, ifVersion?: string | null): Promise<string | undefined>;
  /** The version alone, of a document that may be too large to read. */
  version(key: string): Promise<string | undefined>;
  /** As `read`, in pieces of any length. Nothing comes of a key that is absent. */
  readStream(key: string): Promise<AsyncIterable<string> | Iterable<string>>;
  /** As `write`, from pieces. Readers see the old document until the last piece is in, or for good if `pieces` throws. */
  writeStream(key: string, pieces: AsyncIterable<string>, ifVersion: string | null): Promise<string | undefined>;
  /** Removing what is absent, or is no longer `ifVersion`, does nothing. */
  remove(key: string, ifVersion?: string): Promise<void>;
  /** All keys under a prefix that ends in a slash, sorted. */
  list(prefix: string): Promise<string[]>;
  /** Removes what killed processes left of unfinished writes, where a store has such things. A write in progress fails. */
  removeDrafts?(): Promise<void>;
}

export interface Stores {
  /** The user's: summaries, items, rollups and the report. */
  results: Store;
  /** Private to the job. */
  state: Store;
}

export const RESULTS_CONTAINER = "spotcheck-results";
export const STATE_CONTAINER = "spotcheck-state";
export const RUNS_QUEUE = "spotcheck-runs";
export const WINDOWS_QUEUE = "spotcheck-windows";

export interface Queue<Message> {
  send(message: Message, delayMs: number): Promise<void>;
}

const MAX_LENGTH = 120;

const percentEncoded = (text: string): string => Buffer.from(text).toString("hex").toUpperCase().replace(/../g, "%$&");

/** A name as one segment of a blob name or file path: it can neither climb, nest, hide, nor meet another name's. */
export function keySegment(name: string): string {
  const encoded = name.replace(/[^\w.-]|^\.|\.$/gu, percentEncoded);
  return encoded.length <= MAX_LENGTH ? encoded : `${encoded.slice(0, 90).replace(/%.?$/, "")}~${digest(name)}`;
}
