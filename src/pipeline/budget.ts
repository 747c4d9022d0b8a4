// The daily caps: how judged traces are shared among a day's windows, and the ledger that holds them and tokens to it.
import * as z from "zod";
import type { Agent } from "../config/agent.ts";
import { minimumTraces } from "../config/modes.ts";
import type { Batch, TokenCharge } from "../judges/judge.ts";
import { defineDocument } from "../model/document.ts";
import { readDocument, updateDocument } from "../storage/documents.ts";
import { keySegment } from "../storage/store.ts";
import { sumBy } from "../util/collections.ts";
import { DAY, HOUR, MINUTE, startOfDay, type Window } from "../util/time.ts";
import { type Cursor, readCursor, unplanned } from "./cursor.ts";
import type { Job } from "./job.ts";
import { gridFloor, newestWindow, settleMs, uncovered, windowLength, windowSchema } from "./windows.ts";

export interface Charge {
  key: string;
  traces: number;
  /** The window, where it was judged as one of the day's live windows. */
  live?: Window;
}

export interface Spending {
  agent: Agent;
  now: number;
  charges: Charge[];
  /** Absent where no timer runs on this store, so that nothing need be held back. */
  cursor: Cursor | undefined;
}

/** The windows that fall due today, and the present one even if it fell due just before midnight. */
function liveRange(agent: Agent, now: number): Window {
  const dueBefore = (at: number): number => gridFloor(agent, at - settleMs(agent) - 1);
  return {
    from: Math.min(dueBefore(startOfDay(now)), newestWindow(agent, now).from),
    to: dueBefore(startOfDay(now) + DAY),
  };
}

export const isLiveToday = (agent: Agent, window: Window, now: number): boolean =>
  window.to > liveRange(agent, now).from;

const countWindows = (agent: Agent, ranges: Window[]): number =>
  sumBy(ranges, ({ from, to }) => Math.ceil((to - from) / windowLength(agent)));

function liveWindowsToCome({ agent, now, charges, cursor }: Spending, except: Window[]): number {
  if (!cursor) return 0;
  const served = [{ from: -Infinity, to: cursor.at }, ...cursor.ahead, ...charges.flatMap(({ live }) => live ?? [])];
  return countWindows(agent, uncovered(liveRange(agent, now), [...served, ...except]));
}

const remaining = ({ agent, charges }: Spending): number =>
  Math.max(0, agent.maxTracesPerDay - sumBy(charges, (charge) => charge.traces));

/** A live window's part: what is left of the day's cap, spread over it and those still to come. */
export function liveAllowance(spending: Spending, window: Window): number {
  const { agent } = spending;
  const toCome = liveWindowsToCome(spending, [window]);
  const least = minimumTraces(agent.mode);
  const perWindow = agent.maxTracesPerDay / windowsPerDay(agent);
  // A cap too small for every window is spent at an even pace, not all in the morning.
  if (perWindow < least && remaining(spending) - Math.floor(perWindow * toCome) < least) return 0;
  return Math.min(remaining(spending), Math.max(least, Math.ceil(remaining(spending) / (toCome + 1))));
}

/** What catch-up, backfill and adhoc runs may use: the cap, less a full sample for each live window to come. */
export const spareAllowance = (spending: Spending): number =>
  Math.max(0, remaining(spending) - spending.agent.maxTraces * liveWindowsToCome(spending, []));

const windowsPerDay = (agent: Agent): number => Math.max(1, DAY / windowLength(agent));

/** What a plan may use that an outage of the judge has delayed. */
function backlogAllowance(spending: Spending, delayedSince: number): number {
  const { agent, now } = spending;
  if (now < startOfDay(delayedSince) + 2 * DAY) return spareAllowance(spending);
  // Under a tight cap nothing is ever spare. So from its third UTC day, the plan may halve the new windows' samples.
  const usual = Math.min(agent.maxTraces, agent.maxTracesPerDay / windowsPerDay(agent));
  const kept = Math.max(minimumTraces(agent.mode), Math.ceil(usual / 2));
  return Math.max(0, remaining(spending) - kept * liveWindowsToCome(spending, []));
}

/** One of the windows that were not planned while the job was down: they share the spare evenly. */
export function catchUpAllowance(spending: Spending): number {
  const { agent, now, cursor } = spending;
  const waiting = cursor ? countWindows(agent, unplanned(cursor, liveRange(agent, now).from)) : 0;
  const spare = spareAllowance(spending);
  return Math.min(spare, Math.max(minimumTraces(agent.mode), Math.floor(spare / Math.max(1, waiting))));
}

const ledgerSchema = z.object({
  format: z.literal(1),
  day: z.number(),
  charges: z.array(z.object({ key: z.string(), traces: z.number(), live: windowSchema.optional() })),
  /** Kept only under `maxTokensPerDay`. */
  tokens: z.record(z.string(), z.object({ tokens: z.number(), reservedUntil: z.number().optional() })).optional(),
});
export const ledgerDocument = defineDocument(ledgerSchema);
type Ledger = z.infer<typeof ledgerSchema>;

const ledgerKey = (agent: Agent): string => `spending/${keySegment(agent.name)}.json`;

/** A worker whose clock is behind must not bring back yesterday's ledger. */
const todaysLedger = (ledger: Ledger | undefined, now: number): Ledger =>
  ledger && ledger.day >= startOfDay(now) ? ledger : { format: 1, day: startOfDay(now), charges: [] };

export interface ChargeRequest {
  /** Asking again under the same key on the same day gives the same grant, and costs nothing more. */
  key: string;
  wanted: number;
  /** Fewer than this is of no use, and is not taken. */
  least: number;
  window: Window;
  /** Whether the timer's own windows ask; the rest gets only what they leave. */
  scheduled: boolean;
  /** Judging that was under way at midnight goes on ahead of the new day's windows, within the cap itself. */
  carriedOver?: boolean;
  /** When the plan was made, if an outage of the judge has delayed it. The day's new windows then come first. */
  delayedSince?: number;
}

function findAllowance(spending: Spending, request: ChargeRequest, isLive: boolean): number {
  const { wanted, least, window, scheduled, carriedOver, delayedSince } = request;
  if (delayedSince !== undefined) return backlogAllowance(spending, delayedSince);
  if (carriedOver) return remaining(spending);
  if (isLive) return liveAllowance(spending, window);
  return scheduled && least < wanted ? catchUpAllowance(spending) : spareAllowance(spending);
}

export interface Grant {
  traces: number;
  /** The start of the UTC day for which it holds. */
  day: number;
}

/** Takes traces from the day's cap, by one conditional write. */
export async function charge(job: Job, agent: Agent, request: ChargeRequest): Promise<Grant> {
  const { key, wanted, least, window, scheduled } = request;
  const cursor = await readCursor(job.state, agent);
  const stored = await updateDocument(job.state, ledgerKey(agent), ledgerDocument, (current) => {
    const now = job.now();
    const ledger = todaysLedger(current, now);
    if (ledger.charges.some((earlier) => earlier.key === key)) return undefined;
    const spending: Spending = { agent, now, cursor, charges: ledger.charges };
    const live = scheduled && isLiveToday(agent, window, now);
    const traces = Math.min(wanted, findAllowance(spending, request, live));
    if (traces < least) return undefined;
    return { ...ledger, charges: [...ledger.charges, { key, traces, ...(live && { live: window }) }] };
  });
  const traces = stored?.charges.find((one) => one.key === key)?.traces ?? 0;
  return { traces: Math.min(traces, wanted), day: stored?.day ?? startOfDay(job.now()) };
}

/** After this long, a reservation counts as used: its worker may have died with calls in flight. */
const RESERVATION_MS = MINUTE;

type TokenRequest = TokenCharge & Partial<Pick<ChargeRequest, "window" | "delayedSince">>;

/** The share of the cap on tokens that a delayed plan of an earlier day must leave for today's windows. */
async function findLiveTokenShare(job: Job, agent: Agent, { window, delayedSince }: TokenRequest): Promise<number> {
  const now = job.now();
  if (delayedSince === undefined || !window || isLiveToday(agent, window, now)) return 0;
  const cursor = await readCursor(job.state, agent);
  if (!cursor) return 0;
  // For its first hour, a window that has its plan may not have been judged yet.
  const beingJudged = now < newestWindow(agent, now).to + settleMs(agent) + HOUR ? 1 : 0;
  const windows = liveWindowsToCome({ agent, now, cursor, charges: [] }, []) + beingJudged;
  return Math.min(1, windows / windowsPerDay(agent));
}

export async function chargeTokens(job: Job, agent: Agent, request: TokenRequest): ReturnType<Batch["chargeTokens"]> {
  const { key, day, tokens, final, delayedSince } = request;
  if (agent.maxTokensPerDay === undefined) return "granted";
  const cap = agent.maxTokensPerDay * (1 - (await findLiveTokenShare(job, agent, request)));
  const refusal = delayedSince === undefined ? "refused" : "postponed";
  let answer: "granted" | "later" | typeof refusal = "later";
  await updateDocument(job.state, ledgerKey(agent), ledgerDocument, (current) => {
    const now = job.now();
    const ledger = todaysLedger(current, now);
    const { [key]: before, ...others } = ledger.tokens ?? {};
    const fits = tokens <= (before?.tokens ?? 0) || tokens + sumBy(Object.values(others), (one) => one.tokens) <= cap;
    const mayFitLater = Object.values(others).some(({ reservedUntil = 0 }) => now < reservedUntil);
    answer = ledger.day > day ? "later" : fits ? "granted" : mayFitLater ? "later" : refusal;
    if (answer !== "granted" || (tokens === 0 && !before)) return undefined;
    return {
      ...ledger,
      tokens: { ...others, [key]: { tokens, reservedUntil: final ? undefined : now + RESERVATION_MS } },
    };
  });
  return answer;
}

/** What a backfill could still judge today. */
export async function spareToday(job: Job, agent: Agent): Promise<number> {
  const now = job.now();
  const ledger = await readDocument(job.state, ledgerKey(agent), ledgerDocument);
  const cursor = await readCursor(job.state, agent);
  return spareAllowance({ agent, now, cursor, charges: todaysLedger(ledger?.value, now).charges });
}
