import { randomUUID } from "node:crypto";
import { QueueServiceClient } from "@azure/storage-queue";
import { DEFAULT_FOLDER } from "../cli/options.ts";
import type { StorageAccount } from "../config/settings.ts";
import { statusDocument } from "../model/results.ts";
import { statusKey } from "../results/repository.ts";
import { blobStores, CLIENT_OPTIONS, deadline, storageError } from "../storage/azure.ts";
import { readDocument } from "../storage/documents.ts";
import { RUNS_QUEUE, type Store, type Stores, WINDOWS_QUEUE } from "../storage/store.ts";
import { ServiceError } from "../util/errors.ts";
import { grantOnStorage } from "./az.ts";
import { type Examination, expected, type Finding } from "./finding.ts";

const BLOB_WRITER = "Storage Blob Data Contributor";
const QUEUE_WRITER = "Storage Queue Data Contributor";

const canSignIn = ({ caller }: Examination, account: StorageAccount): boolean =>
  "connectionString" in account || caller !== undefined;

/** `optional` is what only the job needs: a person who lacks it may just be reading results. */
function refusal(
  exam: Examination,
  check: Finding["check"],
  account: StorageAccount,
  role: string,
  error: Error,
  optional?: string,
): Finding {
  const denied = error instanceof ServiceError && error.kind === "setup";
  if (!denied || "connectionString" in account) {
    const setting = check === "queues" ? "AzureWebJobsStorage" : "SPOTCHECK_STORAGE, or AzureWebJobsStorage";
    // With a key, no role would help.
    const cause = denied
      ? "Storage refused the connection string: its key is wrong, or shared keys are off."
      : error.message;
    return { check, status: "failed", message: `${cause}\nCheck ${setting}.` };
  }
  const commands = [grantOnStorage(exam.caller, role, account.blobUrl)];
  if (optional && exam.caller?.isUser) return { check, status: "warning", message: optional, commands };
  return { check, status: "failed", message: error.message, commands };
}

async function openForReading({ credential }: Examination, account: StorageAccount): Promise<Stores> {
  try {
    const stores = blobStores(account, credential); // Throws on a connection string that the SDK cannot parse.
    await stores.results.list("status/");
    return stores;
  } catch (error) {
    throw storageError(error, "the results", BLOB_WRITER);
  }
}

async function writeAndRemove(stores: Store[]): Promise<void> {
  const key = `doctor-${randomUUID()}.txt`;
  for (const store of stores) {
    await store.write(key, "Written by spotcheck doctor, which removes it at once.");
    await store.remove(key);
  }
}

/** The one view that the doctor has of the deployed job, whose identity is not the caller's. */
async function lastTick(results: Store, subject: string): Promise<Finding> {
  const about = { check: "last_tick", subject } as const;
  const stored = await readDocument(results, statusKey(subject), statusDocument).catch(expected);
  if (stored instanceof Error) return { ...about, status: "failed", message: stored.message };
  if (!stored) return { ...about, status: "skipped", message: "None is on record yet." };
  const { checkedAt, problem } = stored.value;
  if (problem) return { ...about, status: "failed", message: `The job reported at ${checkedAt}: ${problem}` };
  return { ...about, status: "ok", message: `The job reported no problem at ${checkedAt}.` };
}

export async function* checkBlobs(exam: Examination, agentNames: string[]): AsyncGenerator<Finding> {
  const { storage } = exam.settings;
  if (!storage) {
    yield {
      check: "storage",
      status: "skipped",
      message: `SPOTCHECK_STORAGE is not set, so results go to the folder ${DEFAULT_FOLDER}.`,
    };
  }
  if (!storage || !canSignIn(exam, storage)) return;
  exam.terminal.progress("Trying storage");
  const stores = await openForReading(exam, storage).catch(expected);
  if (stores instanceof Error) {
    yield refusal(exam, "storage", storage, BLOB_WRITER, stores);
    return;
  }
  const unwritable = await writeAndRemove([stores.results, stores.state]).catch(expected);
  const readOnly = "You can read results but not write, which only run and backfill need.";
  yield unwritable
    ? refusal(exam, "storage", storage, BLOB_WRITER, unwritable, readOnly)
    : { check: "storage", status: "ok", message: "Results and state can be read and written." };
  for (const name of agentNames) yield await lastTick(stores.results, name);
}

/** Only looks, as a message would start a function. A queue that is absent is made on first use. */
async function lookAtQueues({ credential }: Examination, account: StorageAccount): Promise<void> {
  try {
    const service =
      "connectionString" in account
        ? QueueServiceClient.fromConnectionString(account.connectionString, CLIENT_OPTIONS)
        : new QueueServiceClient(account.queueUrl, credential, CLIENT_OPTIONS);
    for (const name of [RUNS_QUEUE, WINDOWS_QUEUE]) await service.getQueueClient(name).exists(deadline());
  } catch (error) {
    throw storageError(error, "the queues", QUEUE_WRITER);
  }
}

export async function* checkQueues(exam: Examination): AsyncGenerator<Finding> {
  const { hostStorage } = exam.settings;
  if (!hostStorage || !canSignIn(exam, hostStorage)) return;
  const failure = await lookAtQueues(exam, hostStorage).catch(expected);
  const hostOnly = "You cannot use the queues, which only the function app needs.";
  yield failure
    ? refusal(exam, "queues", hostStorage, QUEUE_WRITER, failure, hostOnly)
    : { check: "queues", status: "ok", message: "The host's queue service answers." };
}
