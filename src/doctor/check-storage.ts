import { randomUUID } from "node:crypto";
import { QueueServiceClient } from "@azure/storage-queue";
import type { StorageAccount } from "../config/settings.ts";
import { readStatus, statuses } from "../results/repository.ts";
import { blobStores, CLIENT_OPTIONS, deadline, storageError } from "../storage/azure.ts";
import { RUNS_QUEUE, type Store, type Stores, WINDOWS_QUEUE } from "../storage/store.ts";
import { ServiceError } from "../util/errors.ts";
import { grantOnStorage } from "./az.ts";
import { asFailure, type CheckContext, type Finding } from "./finding.ts";

const BLOB_WRITER = "Storage Blob Data Contributor";
const QUEUE_WRITER = "Storage Queue Data Contributor";

const canSignIn = ({ caller }: CheckContext, account: StorageAccount): boolean =>
  "connectionString" in account || caller !== undefined;

/** With `warning`, a person who lacks the role is only warned, because they may just want to read results. */
function describeFailure(
  context: CheckContext,
  check: Finding["check"],
  account: StorageAccount,
  role: string,
  error: Error,
  warning?: string,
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
  const commands = [grantOnStorage(context.caller, role, account.blobUrl)];
  if (warning && context.caller?.isUser) return { check, status: "warning", message: warning, commands };
  return { check, status: "failed", message: error.message, commands };
}

async function openForReading({ credential }: CheckContext, account: StorageAccount): Promise<Stores> {
  try {
    const stores = blobStores(account, credential); // Throws on a connection string that the SDK cannot parse.
    await statuses.listFiles(stores.results);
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

/** The deployed job has another identity than the caller, so its stored status is the only evidence of its access. */
async function checkLastTick(results: Store, subject: string): Promise<Finding> {
  const about = { check: "last_tick", subject } as const;
  const stored = await readStatus(results, subject).catch(asFailure);
  if (stored instanceof Error) return { ...about, status: "failed", message: stored.message };
  if (!stored) return { ...about, status: "skipped", message: "None is on record yet." };
  const { checkedAt, problem } = stored;
  if (problem) return { ...about, status: "failed", message: `The job reported at ${checkedAt}: ${problem}` };
  return { ...about, status: "ok", message: `The job reported no problem at ${checkedAt}.` };
}

export async function checkBlobs(context: CheckContext, agentNames: string[], defaultFolder: string): Promise<void> {
  const { report } = context;
  const { storage } = context.settings;
  if (!storage) {
    const message = `SPOTCHECK_STORAGE is not set, so results go to the folder ${defaultFolder}.`;
    return report({ check: "storage", status: "skipped", message });
  }
  if (!canSignIn(context, storage)) return;
  context.progress("Trying storage");
  const stores = await openForReading(context, storage).catch(asFailure);
  if (stores instanceof Error) return report(describeFailure(context, "storage", storage, BLOB_WRITER, stores));
  const failure = await writeAndRemove([stores.results, stores.state]).catch(asFailure);
  const readOnly = "You can read results but not write, which only run and backfill need.";
  if (failure) report(describeFailure(context, "storage", storage, BLOB_WRITER, failure, readOnly));
  else report({ check: "storage", status: "ok", message: "Results and state can be read and written." });
  for (const name of agentNames) report(await checkLastTick(stores.results, name));
}

/** Sends no message, because that would start a function. An absent queue is fine: it is created on first use. */
async function probeQueues({ credential }: CheckContext, account: StorageAccount): Promise<void> {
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

export async function checkQueues(context: CheckContext): Promise<void> {
  const { hostStorage } = context.settings;
  if (!hostStorage || !canSignIn(context, hostStorage)) return;
  const failure = await probeQueues(context, hostStorage).catch(asFailure);
  const hostOnly = "You cannot use the queues, which only the function app needs.";
  if (failure) context.report(describeFailure(context, "queues", hostStorage, QUEUE_WRITER, failure, hostOnly));
  else context.report({ check: "queues", status: "ok", message: "The host's queue service answers." });
}
