// The store on Blob Storage, and the queue on Queue Storage.
import { randomUUID } from "node:crypto";
import { extname } from "node:path";
import { text } from "node:stream/consumers";
import type { TokenCredential } from "@azure/identity";
import { BlobServiceClient, RestError } from "@azure/storage-blob";
import { QueueServiceClient } from "@azure/storage-queue";
import type { StorageAccount } from "../config/settings.ts";
import { compareText } from "../util/collections.ts";
import { errorMessage, ServiceError } from "../util/errors.ts";
import { parseRetryAfter } from "../util/retry.ts";
import { DAY, SECOND } from "../util/time.ts";
import { type Queue, RESULTS_CONTAINER, STATE_CONTAINER, type Store, type Stores } from "./store.ts";

const CALL_DEADLINE_MS = 45 * SECOND;

/** The SDK is the one layer that retries, within the call's deadline. */
export const CLIENT_OPTIONS = { retryOptions: { maxTries: 3, retryDelayInMs: SECOND, maxRetryDelayInMs: 4 * SECOND } };

export const deadline = (): { abortSignal: AbortSignal } => ({ abortSignal: AbortSignal.timeout(CALL_DEADLINE_MS) });

export const httpStatus = (error: unknown): number | undefined =>
  error instanceof RestError ? error.statusCode : undefined;

/** Runs a write; if its container or queue is not there yet, creates that and writes again. */
export async function creatingOnDemand<T>(write: () => Promise<T>, create: () => Promise<unknown>): Promise<T> {
  try {
    return await write();
  } catch (error) {
    if (httpStatus(error) !== 404) throw error;
    await create();
    return write();
  }
}

export function storageError(error: unknown, place: string, role: string): ServiceError {
  if (error instanceof ServiceError) return error;
  const status = httpStatus(error);
  const said = errorMessage(error).split("\n")[0];
  if (status === 401 || status === 403) {
    const fix = `Give Spotcheck's identity the role ${role} on the storage account`;
    return new ServiceError("setup", `Storage refused access to ${place} (${status}). ${fix}. ${said}`, {
      cause: error,
    });
  }
  return new ServiceError("transient", `Storage failed on ${place}: ${said}`, {
    cause: error,
    retryAfterMs: error instanceof RestError ? parseRetryAfter(error.response?.headers) : undefined,
  });
}

const CONTENT_TYPES: Record<string, string> = {
  ".html": "text/html; charset=utf-8",
  ".json": "application/json",
  ".jsonl": "application/x-ndjson",
};

const NOT_FOUND = 404;
/** A blob that should be absent answers 409; a stale version, 412. */
const CONDITION_FAILED = [409, 412];

const BLOCK_CHARS = 2_000_000;

const writeOptions = (key: string, ifVersion: string | null | undefined) => ({
  ...deadline(),
  conditions: ifVersion === null ? { ifNoneMatch: "*" } : { ifMatch: ifVersion },
  blobHTTPHeaders: { blobContentType: CONTENT_TYPES[extname(key)] },
});

function blobStore(service: BlobServiceClient, name: string): Store {
  const container = service.getContainerClient(name);
  const create = () => container.createIfNotExists(deadline());
  const toError = (error: unknown) => storageError(error, `the container ${name}`, "Storage Blob Data Contributor");

  async function unless<T>(expected: number[], call: () => Promise<T>): Promise<T | undefined> {
    try {
      return await call();
    } catch (error) {
      if (expected.includes(httpStatus(error) ?? 0)) return undefined;
      throw toError(error);
    }
  }

  const write: Store["write"] = (key, body, ifVersion) =>
    unless(ifVersion === undefined ? [] : CONDITION_FAILED, async () => {
      const upload = () =>
        container.getBlockBlobClient(key).upload(body, Buffer.byteLength(body), writeOptions(key, ifVersion));
      return (await creatingOnDemand(upload, create)).etag;
    });

  async function* streamText(key: string): AsyncGenerator<string> {
    try {
      // Each piece of the download has the deadline, so a large blob or a slow reader does not run into it.
      const stop = new AbortController();
      const timer = setTimeout(() => stop.abort(), CALL_DEADLINE_MS).unref();
      const { readableStreamBody } = await container
        .getBlobClient(key)
        .download(0, undefined, { abortSignal: stop.signal });
      for await (const piece of readableStreamBody?.setEncoding("utf8") ?? []) {
        timer.refresh();
        yield String(piece);
      }
      clearTimeout(timer);
    } catch (error) {
      if (httpStatus(error) !== NOT_FOUND) throw toError(error);
    }
  }

  /** What fits in one block takes one call. More is staged in blocks, which nobody sees until they are committed. */
  const writeStream: Store["writeStream"] = async (key, pieces, ifVersion) => {
    const blob = container.getBlockBlobClient(key);
    const blockIds: string[] = [];
    async function stage(block: string): Promise<void> {
      const id = Buffer.from(randomUUID()).toString("base64");
      const upload = () => blob.stageBlock(id, block, Buffer.byteLength(block), deadline());
      await unless([], () => creatingOnDemand(upload, create));
      blockIds.push(id);
    }
    let block = "";
    for await (const piece of pieces) {
      if (block.length >= BLOCK_CHARS) {
        await stage(block);
        block = "";
      }
      block += piece;
    }
    if (blockIds.length === 0) return write(key, block, ifVersion);
    if (block) await stage(block);
    // Another writer's commit discards our blocks. The service then answers 400 or 412, and either is tried again.
    return unless(
      CONDITION_FAILED,
      async () => (await blob.commitBlockList(blockIds, writeOptions(key, ifVersion))).etag,
    );
  };

  return {
    read: (key) =>
      unless([NOT_FOUND], async () => {
        const { readableStreamBody, etag } = await container.getBlobClient(key).download(0, undefined, deadline());
        if (!readableStreamBody || !etag) throw new Error(`${key} came without a body or version`);
        return { text: await text(readableStreamBody), version: etag };
      }),

    version: (key) =>
      unless([NOT_FOUND], async () => (await container.getBlobClient(key).getProperties(deadline())).etag),

    readStream: async (key) => streamText(key),
    write,
    writeStream,

    async remove(key, ifVersion) {
      await unless([NOT_FOUND, ...CONDITION_FAILED], () =>
        container.deleteBlob(key, { ...deadline(), conditions: { ifMatch: ifVersion } }),
      );
    },

    async list(prefix) {
      const keys: string[] = [];
      await unless([NOT_FOUND], async () => {
        for await (const blob of container.listBlobsFlat({ prefix, ...deadline() })) keys.push(blob.name);
      });
      return keys.sort(compareText);
    },
  };
}

export function blobStores(account: StorageAccount, credential: TokenCredential): Stores {
  const service =
    "connectionString" in account
      ? BlobServiceClient.fromConnectionString(account.connectionString, CLIENT_OPTIONS)
      : new BlobServiceClient(account.blobUrl, credential, CLIENT_OPTIONS);
  return { results: blobStore(service, RESULTS_CONTAINER), state: blobStore(service, STATE_CONTAINER) };
}

/** The service refuses a delay as long as a message's life. */
const MAX_DELAY_MS = DAY;

export function azureQueue<Message>(
  account: StorageAccount,
  credential: TokenCredential,
  name: string,
): Queue<Message> {
  const service =
    "connectionString" in account
      ? QueueServiceClient.fromConnectionString(account.connectionString, CLIENT_OPTIONS)
      : new QueueServiceClient(account.queueUrl, credential, CLIENT_OPTIONS);
  const queue = service.getQueueClient(name);
  return {
    async send(message, delayMs) {
      // The Functions host expects base64; the SDK sends text as it is.
      const body = Buffer.from(JSON.stringify(message)).toString("base64");
      const visibilityTimeout = Math.ceil(Math.min(delayMs, MAX_DELAY_MS) / SECOND);
      try {
        await creatingOnDemand(
          () => queue.sendMessage(body, { visibilityTimeout, ...deadline() }),
          () => queue.createIfNotExists(deadline()),
        );
      } catch (error) {
        throw storageError(error, `the queue ${name}`, "Storage Queue Data Contributor");
      }
    },
  };
}
