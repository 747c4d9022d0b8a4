import * as z from "zod";
import type { Webhook } from "../alerts/notify.ts";
import type { Agent } from "../config/agent.ts";
import type { ChatApi, ChatEndpoint } from "../judges/chat/client.ts";
import type { Judges } from "../judges/judges.ts";
import { defineDocument } from "../model/document.ts";
import type { Summary } from "../model/results.ts";
import type { ScoreWriter } from "../export/ingestion.ts";
import type { Queue, Stores } from "../storage/store.ts";
import type { TraceSource } from "../traces/sources/source.ts";
import type { Log, Progress } from "../util/log.ts";
import { windowSchema } from "./windows.ts";

export type GroupingModel = Pick<ChatEndpoint, "url" | "model" | "signIn">;

/** The settings and the ports that the pipeline works with. */
export interface Job extends Stores {
  agents: Agent[];
  traceSource: (agent: Agent) => TraceSource;
  /** The digest of the files that `traceSource` reads; absent for Application Insights. */
  files?: string;
  judges: Judges;
  /** Opens the model that groups failures into issues. */
  openChat?: (endpoint: GroupingModel) => ChatApi;
  deleteFoundryRun: (projectEndpoint: string, run: Summary["foundryRuns"][number]) => Promise<void>;
  webhook?: Webhook;
  /** The address of the served report, to which notices link. */
  webUrl?: string | undefined;
  /** Whether this agent's notices stay waiting for the timer, which has the deployment's webhook and log. */
  leavesNotices?: (agent: string) => boolean;
  writeScores?: ScoreWriter;
  now: () => number;
  log: Log;
  progress?: Progress;
}

/** In Azure, work waits on queues. The command line waits for it instead. */
export interface QueuedJob extends Job {
  polls: Queue<PollMessage>;
  windows: Queue<WindowMessage>;
}

/** Messages only point at state, so one that is lost or repeated costs nothing. */
export const pollMessageSchema = z.object({
  format: z.literal(1),
  agent: z.string(),
  run: z.string(),
  /** Each tick starts a new chain of messages for a plan, and only the newest chain goes on. */
  chain: z.number(),
  polls: z.number(),
});
export const pollMessageDocument = defineDocument(pollMessageSchema);
export type PollMessage = z.infer<typeof pollMessageSchema>;

export const windowMessageSchema = z.object({
  format: z.literal(1),
  agent: z.string(),
  /** Absent for all that is due for an agent, where the tick had no time for it. */
  window: windowSchema.optional(),
  tries: z.number(),
  /** Asks only for the agent's findings in the report, which take too long for a tick. */
  findings: z.boolean().optional(),
});
export const windowMessageDocument = defineDocument(windowMessageSchema);
export type WindowMessage = z.infer<typeof windowMessageSchema>;
