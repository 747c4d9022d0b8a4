// Announces incidents: writes the notices that are waiting in the alert state to the log and to the webhook.
import { randomUUID } from "node:crypto";
import type { Settings } from "../config/settings.ts";
import type { Alert } from "../model/results.ts";
import { updateDocument } from "../storage/documents.ts";
import type { Store } from "../storage/store.ts";
import { ServiceError } from "../util/errors.ts";
import type { Log } from "../util/log.ts";
import { MINUTE, SECOND } from "../util/time.ts";
import { linkToIncident } from "./link.ts";
import { NEW_LEVEL_AFTER_DAYS } from "./rate-detectors.ts";
import { type Ending, type LiveState, liveDocument, liveKey, type PendingNotice } from "./state.ts";

/** The opening or the end of an incident, as it is logged and posted. */
export interface Notice extends Alert {
  format: 1;
  event: "alert" | "recovered";
  /** The same in both notices of an incident, and in any repeat of one. */
  incident: string;
  agent: string;
  ending?: Ending;
  /** Its period and failures in the served report. */
  url?: string;
}

export type Webhook = (notice: Notice) => Promise<void>;

const ENDINGS: Record<Ending, string> = {
  recovered: "Recovered",
  new_level: `Closed without a recovery, because after ${NEW_LEVEL_AFTER_DAYS} days this level is the baseline`,
  settings_changed: "Closed, because the evaluator, its floor or the unit changed",
  withdrawn: "Withdrawn, because windows that finished late do not confirm it",
};

export const buildNotice = (
  agent: string,
  { incident, alert, ending, until }: PendingNotice,
  webUrl?: string,
): Notice => ({
  format: 1,
  event: ending ? "recovered" : "alert",
  incident,
  agent,
  ...alert,
  ...(webUrl && { url: linkToIncident(webUrl, agent, alert, until) }),
  ...(ending && { ending }),
  ...(ending &&
    alert.kind !== "issue" && {
      message: `${ENDINGS[ending] ?? `Closed (${ending})`}. The alert was: ${alert.message}`,
    }),
});

const ZERO_WIDTH_SPACE = "\u200b";

/** Chat tools interpret tags, links and mentions in `text`, but a name or a cause must stay plain text. */
const escapeForChat = (text: string): string =>
  text
    .replaceAll("&", "&amp;")
    .replaceAll("<", "&lt;")
    .replaceAll(">", "&gt;")
    .replace(/[@\]]/g, `$&${ZERO_WIDTH_SPACE}`)
    .replace(/\p{Cc}+/gu, " ");

/** The hosts of Teams Workflows: those of Logic Apps, and of Power Platform in each cloud. */
const TEAMS_WORKFLOW_HOST =
  /\.(logic\.azure\.(com|us|cn)|api\.([a-z]+\.)?powerplatform\.(com|microsoft\.us|partner\.microsoftonline\.cn))$/;

/** Teams Workflows answers 202 to any JSON, but posts only cards. A `TextRun` is never read as Markdown. */
function toAdaptiveCard(text: string, url: string | undefined) {
  const body = [{ type: "RichTextBlock", inlines: [{ type: "TextRun", text }] }];
  const actions = url ? [{ type: "Action.OpenUrl", title: "Open in Spotcheck", url }] : undefined;
  const content = { type: "AdaptiveCard", version: "1.2", body, actions };
  return { type: "message", attachments: [{ contentType: "application/vnd.microsoft.card.adaptive", content }] };
}

/** Posts each notice as JSON. The URL is a secret, so no error quotes it or keeps a cause that might. */
export function createWebhook(url: string, deadlineMs = 10 * SECOND): Webhook {
  return async (notice) => {
    const text = `Spotcheck, ${notice.agent}: ${notice.message}`;
    // The notice's own fields stay beside the card, because a user's flow on the same hosts may read them.
    const card = TEAMS_WORKFLOW_HOST.test(new URL(url).hostname) && toAdaptiveCard(text, notice.url);
    const signal = AbortSignal.timeout(deadlineMs);
    const response = await fetch(url, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ text: [escapeForChat(text), notice.url].join(" ").trim(), ...notice, ...card }),
      redirect: "manual",
      signal,
    }).catch(() => {
      throw new ServiceError(
        "transient",
        `The webhook ${signal.aborted ? "did not answer in time" : "could not be reached"}.`,
      );
    });
    await response.body?.cancel();
    if (!response.ok) throw new ServiceError("transient", `The webhook answered HTTP ${response.status}.`);
  };
}

/**
 * Sends each notice to its agent's own webhook, or else to the shared one. While an agent's own has no URL its notices
 * wait, since they are not meant for the readers of the other.
 */
export function routeWebhooks({ agents, webhookUrl, agentWebhooks }: Settings): Webhook {
  return async (notice) => {
    const setting = agents.find(({ name }) => name === notice.agent)?.webhookSetting;
    const url = setting ? agentWebhooks?.get(setting) : webhookUrl;
    if (url) return createWebhook(url)(notice);
    if (setting) throw new ServiceError("setup", `${setting}, the agent's webhookSetting, holds no URL.`);
  };
}

/** The lease outlasts `MAX_POSTS` timeouts, so it expires only if its holder has died. */
const LEASE_MS = 5 * MINUTE;
const MAX_POSTS = 20;

export interface NotifyOptions {
  state: Store;
  agent: string;
  log: Log;
  webhook?: Webhook | undefined;
  webUrl?: string | undefined;
  now: number;
}

const isSameNotice = (a: PendingNotice, b: PendingNotice): boolean =>
  a.incident === b.incident && a.ending === b.ending;

function logNotice(log: Log, { event, message, agent, kind, evaluator, incident, since, ending, url }: Notice): void {
  log(event === "alert" ? "warn" : "info", { event, message, agent, kind, evaluator, incident, since, ending, url });
}

async function tryPost(webhook: Webhook, notice: Notice, log: Log): Promise<boolean> {
  try {
    await webhook(notice);
    return true;
  } catch (error) {
    // Any other error might quote the URL, which is a secret.
    const cause = error instanceof ServiceError ? error.message : "The webhook failed.";
    log("warn", { event: "problem", agent: notice.agent, message: `${cause} The notice is kept for the next try.` });
    return false;
  }
}

/**
 * Logs and posts the agent's waiting notices in order, under a lease. A notice is removed after it is sent, so a crash
 * in between repeats it and never loses it.
 */
export async function notifyIncidents({ state, agent, log, webhook, webUrl, now }: NotifyOptions): Promise<void> {
  const claim = { by: randomUUID(), until: now + LEASE_MS };
  const update = async (change: (live: LiveState) => LiveState | undefined): Promise<PendingNotice[]> => {
    const live = await updateDocument(state, liveKey(agent), liveDocument, (current) => current && change(current));
    return live?.claim?.by === claim.by ? live.ledger.waiting : [];
  };
  const updateWhileLeased = (change: (waiting: PendingNotice[]) => PendingNotice[], release = false) =>
    update((live) => {
      if (live.claim?.by !== claim.by) return undefined;
      const waiting = change(live.ledger.waiting);
      return {
        ...live,
        ledger: { ...live.ledger, waiting },
        claim: release || waiting.length === 0 ? undefined : claim,
      };
    });

  let waiting = await update((live) =>
    live.ledger.waiting.length > 0 && (live.claim?.until ?? now) <= now ? { ...live, claim } : undefined,
  );
  let postsLeft = MAX_POSTS;
  for (let [first] = waiting; first; [first] = waiting) {
    const unlogged = waiting.filter(({ logged }) => !logged);
    if (unlogged.length > 0) {
      for (const one of unlogged) logNotice(log, buildNotice(agent, one, webUrl));
      waiting = await updateWhileLeased((all) =>
        all.map((one) => (unlogged.some((done) => isSameNotice(done, one)) ? { ...one, logged: true } : one)),
      );
    } else if (!webhook) {
      waiting = await updateWhileLeased((all) => all.filter(({ logged }) => !logged));
    } else if (postsLeft-- > 0 && (await tryPost(webhook, buildNotice(agent, first, webUrl), log))) {
      const sent = first;
      waiting = await updateWhileLeased((all) => all.filter((one) => !isSameNotice(one, sent)));
    } else {
      waiting = await updateWhileLeased((all) => all, true);
    }
  }
}
