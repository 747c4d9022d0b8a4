// A client for the ingestion API of Application Insights. Azure's exporter is not used: it reports success for what it
// has only saved to disk, and it contacts other hosts, with no switch for all of them.
import { setTimeout as sleep } from "node:timers/promises";
import type { TokenCredential } from "@azure/identity";
import * as z from "zod";
import { isSafeUrl } from "../config/agent.ts";
import type { ScoresTarget } from "../config/scores.ts";
import { SCORE_ID } from "../model/evaluation-event.ts";
import { ServiceError } from "../util/errors.ts";
import { parseRetryAfter } from "../util/retry.ts";
import { replaceLoneSurrogates } from "../util/text.ts";
import { isoTime, SECOND } from "../util/time.ts";
import type { Score } from "./scores.ts";

export interface Delivery {
  /** The scores that may be taken later, and why they were not now. */
  unsent: Score[];
  error?: ServiceError;
  /** How many the service will never take. */
  rejected: number;
}

/** Sends one batch, stamped with `time`. A failure is returned and not thrown, since part of the batch may have arrived. */
export type ScoreWriter = (scores: Score[], time: number) => Promise<Delivery>;

const DEADLINE_MS = 10 * SECOND;
const MAX_ATTEMPTS = 3;
const FIRST_WAIT_MS = 250;
const MAX_HOPS = 4;
const TRANSIENT = new Set([408, 429, 500, 502, 503, 504]);
const QUOTA_SPENT = new Set([402, 439]);
const NOT_ALLOWED = new Set([401, 403]);
const mayBeTakenLater = (status: number): boolean =>
  [TRANSIENT, QUOTA_SPENT, NOT_ALLOWED].some((set) => set.has(status));
const MONITOR_HOST = /\.(applicationinsights\.(azure\.(com|us|cn)|us)|monitor\.azure\.(com|us|cn)|visualstudio\.com)$/;

const answerSchema = z.object({ errors: z.array(z.object({ index: z.number(), statusCode: z.number() })) });

function toEnvelope({ name, value, traceId, spanId, properties }: Score, time: number, iKey: string) {
  const type = value === undefined ? "Event" : "Metric";
  const body = value === undefined ? { name, measurements: {} } : { metrics: [{ name, value, count: 1 }] };
  // Ingestion may move an explanation to the content table, where the workbook finds it by its trace and time. So each
  // verdict of a trace gets a millisecond of its own.
  const offsetMs = traceId ? Number.parseInt(properties[SCORE_ID].slice(0, 6), 16) % SECOND : 0;
  return {
    ver: 1,
    name: `Microsoft.ApplicationInsights.${type}`,
    time: isoTime(time + offsetMs),
    sampleRate: 100,
    iKey,
    tags: { "ai.cloud.role": "spotcheck", "ai.operation.id": traceId, "ai.operation.parentId": spanId },
    data: { baseType: `${type}Data`, baseData: { ver: 2, ...body, properties } },
  };
}

/** The service's own message is left out, because it may quote the key or a judge's reason. */
function toServiceError(status: number, headers: Headers): ServiceError {
  const refused = `Application Insights did not take the scores (HTTP ${status}).`;
  const retryAfterMs = parseRetryAfter(headers);
  if (TRANSIENT.has(status)) return new ServiceError("transient", refused, { retryAfterMs });
  if (QUOTA_SPENT.has(status)) {
    const advice = "The resource or its workspace has reached its daily cap. Raise it, or wait until it resets.";
    return new ServiceError("setup", `${refused} ${advice}`, { code: "quota_spent", retryAfterMs });
  }
  if (NOT_ALLOWED.has(status)) {
    const advice = "Give this identity the role Monitoring Metrics Publisher on that resource.";
    return new ServiceError("setup", `${refused} ${advice}`, { code: "needs_metrics_publisher" });
  }
  return new ServiceError("setup", `${refused} Check SPOTCHECK_SCORES_CONNECTION_STRING.`);
}

export function createScoreWriter(
  target: ScoresTarget,
  credential: TokenCredential,
  deadlineMs = DEADLINE_MS,
): ScoreWriter {
  const track = new URL(`${target.endpoint}/v2.1/track`);
  const mayFollow = (url: URL): boolean =>
    isSafeUrl(url.href) && (url.hostname === track.hostname || MONITOR_HOST.test(url.hostname));
  let { needsToken } = target;

  /** Follows redirects itself, because `fetch` would drop the token, and would send the scores to any host. */
  async function post(body: string, signal: AbortSignal): Promise<Response> {
    for (let url = track, hops = 1; ; hops++) {
      const token = needsToken && (await credential.getToken(`${target.audience}/.default`, { abortSignal: signal }));
      const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token.token}` }) };
      const response = await fetch(url, { method: "POST", headers, body, redirect: "manual", signal });
      const next = [307, 308].includes(response.status) && new URL(response.headers.get("location") ?? "", url);
      if (hops === MAX_HOPS) return response;
      if (next && mayFollow(next)) url = next;
      else if (NOT_ALLOWED.has(response.status) && !token) needsToken = true;
      else return response;
      await response.body?.cancel();
    }
  }

  async function attempt(scores: Score[], time: number, signal: AbortSignal): Promise<Delivery> {
    try {
      const envelopes = scores.map((score) => toEnvelope(score, time, target.instrumentationKey));
      const response = await post(replaceLoneSurrogates(JSON.stringify(envelopes)), signal);
      const { status, headers } = response;
      const text = await response.text();
      if (status === 200) return { unsent: [], rejected: 0 };
      if (status !== 206) throw toServiceError(status, headers);
      const { errors } = answerSchema.parse(JSON.parse(text));
      const again = errors.filter(({ statusCode }) => mayBeTakenLater(statusCode));
      return {
        unsent: again.flatMap(({ index }) => scores[index] ?? []),
        error: again[0] && toServiceError(again[0].statusCode, headers),
        rejected: errors.length - again.length,
      };
    } catch (cause) {
      const unanswered = new ServiceError("transient", "Application Insights gave no usable answer to the scores.");
      return {
        unsent: scores,
        error: cause instanceof ServiceError && !signal.aborted ? cause : unanswered,
        rejected: 0,
      };
    }
  }

  return async (scores, time) => {
    const [signal, end] = [AbortSignal.timeout(deadlineMs), performance.now() + deadlineMs];
    for (let attempts = 1, unsent = scores, rejected = 0; ; attempts++) {
      const last = await attempt(unsent, time, signal);
      [unsent, rejected] = [last.unsent, rejected + last.rejected];
      const waitMs = last.error?.retryAfterMs ?? FIRST_WAIT_MS * 2 ** attempts;
      if (last.error?.kind !== "transient" || attempts === MAX_ATTEMPTS || performance.now() + waitMs >= end) {
        return { ...last, rejected };
      }
      await sleep(waitMs);
    }
  };
}
