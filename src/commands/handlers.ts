// What the timer and the queue functions do. `log` is that of one invocation, and replaces the instance's own.
import { parseSettings, type StorageAccount } from "../config/settings.ts";
import type { QueuedJob } from "../pipeline/job.ts";
import { handlePoisonedPoll, handlePoll } from "../pipeline/poll.ts";
import { handlePoisonedWindow, handleWindow, tick } from "../pipeline/tick.ts";
import { type Queue, RUNS_QUEUE, WINDOWS_QUEUE } from "../storage/store.ts";
import { lazyAdapter } from "../util/lazily.ts";
import type { Log } from "../util/log.ts";
import type { Context } from "./context.ts";
import { createJob } from "./job.ts";

function openQueues({ credential }: Context, account: StorageAccount): Pick<QueuedJob, "polls" | "windows"> {
  const open = (name: string) =>
    lazyAdapter<Queue<unknown>>({ send: true }, async () => {
      const { azureQueue } = await import("../storage/azure.ts");
      return azureQueue(account, credential, name);
    });
  return { polls: open(RUNS_QUEUE), windows: open(WINDOWS_QUEUE) };
}

/** Invocations share one job, and with it the services' connections and rate limits. */
const jobs = new WeakMap<Context, QueuedJob>();

/** Settings are parsed at the first call, not at load, so that with bad ones the functions still start and say why. */
function getJob(context: Context, log = context.log): QueuedJob {
  let job = jobs.get(context);
  if (!job) {
    const settings = parseSettings(context.env);
    const base = createJob(context, settings, ["agents", "traces", "judge", "hostStorage"]);
    job = { ...base, ...(context.queues ?? openQueues(context, settings.hostStorage!)) };
    jobs.set(context, job);
  }
  return { ...job, log };
}

const queueHandler =
  (handle: (job: QueuedJob, message: unknown) => Promise<void> | void) =>
  (context: Context, message: unknown, log?: Log) =>
    handle(getJob(context, log), message);

export const onTick = (context: Context, log?: Log): Promise<void> => tick(getJob(context, log));
export const onPoll = queueHandler(handlePoll);
export const onPollPoison = queueHandler(handlePoisonedPoll);
export const onWindow = queueHandler(handleWindow);
export const onWindowPoison = queueHandler(handlePoisonedWindow);
