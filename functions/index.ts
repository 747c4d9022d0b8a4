import { app, type InvocationContext } from "@azure/functions";
import { timerSchedule } from "../src/config/environment.ts";
import { parseSettings, requireSettings } from "../src/config/settings.ts";
import type { QueuedJob } from "../src/pipeline/job.ts";
import { handlePoisonedPoll, handlePoll } from "../src/pipeline/poll.ts";
import { handlePoisonedWindow, handleWindow, tick } from "../src/pipeline/tick.ts";
import { wireJob } from "../src/pipeline/wire.ts";
import { azureQueue, blobStores } from "../src/storage/azure.ts";
import { RUNS_QUEUE, WINDOWS_QUEUE } from "../src/storage/store.ts";
import { lazyCredential } from "../src/util/credential.ts";
import { UsageError } from "../src/util/errors.ts";
import { logLine } from "../src/util/log.ts";

export const HOST_STORAGE = "AzureWebJobsStorage";

function wireApp(): Omit<QueuedJob, "log"> {
  const settings = parseSettings(process.env);
  requireSettings(settings, ["agents", "traces", "judge", "hostStorage"], process.env);
  const { hostStorage, storage } = settings;
  if (!hostStorage || !storage) throw new UsageError(`${HOST_STORAGE} is not set.`);
  const credential = lazyCredential(process.env);
  return {
    ...wireJob(settings, blobStores(storage, credential), credential),
    polls: azureQueue(hostStorage, credential, RUNS_QUEUE),
    windows: azureQueue(hostStorage, credential, WINDOWS_QUEUE),
    now: Date.now,
  };
}

let wired: Omit<QueuedJob, "log"> | undefined;

/** Settings are parsed at the first call, not at load: with bad ones the functions still register, and say why. */
export function jobFor(context: InvocationContext): QueuedJob {
  wired ??= wireApp();
  return { ...wired, log: (level, entry) => context[level](logLine(entry)) };
}

app.timer("tick", {
  schedule: timerSchedule(process.env.SPOTCHECK_SCHEDULE),
  handler: async (_timer, context) => tick(jobFor(context)),
});

app.storageQueue("poll", {
  queueName: RUNS_QUEUE,
  connection: HOST_STORAGE,
  handler: async (message, context) => handlePoll(jobFor(context), message),
});

app.storageQueue("pollPoison", {
  queueName: `${RUNS_QUEUE}-poison`,
  connection: HOST_STORAGE,
  handler: async (message, context) => handlePoisonedPoll(jobFor(context), message),
});

app.storageQueue("window", {
  queueName: WINDOWS_QUEUE,
  connection: HOST_STORAGE,
  handler: async (message, context) => handleWindow(jobFor(context), message),
});

app.storageQueue("windowPoison", {
  queueName: `${WINDOWS_QUEUE}-poison`,
  connection: HOST_STORAGE,
  handler: (message, context) => handlePoisonedWindow(jobFor(context), message),
});
