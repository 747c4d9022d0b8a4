// Tells failed checks and crashes apart by what went wrong, with no model, and counts each kind over a whole pool.
import { STATUS_CODES } from "node:http";
import { type Interaction, interactionKey, type ToolCall } from "../model/interaction.ts";
import { OTHER_VALUES } from "../model/dimensions.ts";
import {
  AGENT_FAULTS,
  type BrokenReason,
  type CheckResults,
  type Symptom,
  type VersionTraffic,
} from "../model/results.ts";
import { compareText, isRecord, sumBy } from "../util/collections.ts";
import { digest } from "../util/digest.ts";
import { asText, shorten } from "../util/text.ts";
import { isoTime } from "../util/time.ts";
import { listBlamelessTools } from "./checks.ts";

const MESSAGE_CHARS = 300;
const KIND_CHARS = 80;
const NAME_CHARS = 64;
const MAX_SYMPTOMS = 30;
const MAX_TRACE_IDS = 5;

export const MASK = "…";
/** An address, a link, a redacted value, or a word with a digit in it. */
export const VALUE =
  /[\w.+%-]+@[\w.-]+|\w+:\/\/\S+|<[A-Z_\d]+>|[#$€£]?[\p{L}_-]*\p{Nd}(?:[\p{L}\p{Nd}_-]|[.,:/](?=\w))*/gu;
/** A capitalised word in the middle of a sentence. */
export const NAME = /(?<=[\p{L},…] [("“‘']?)\p{Lu}\p{Ll}+(?![\p{L}\p{N}_])/gu;
const QUOTED = /(?<!\w)(["'`“‘]).*?["'`”’](?!\w)/g;

export const joinMasks = (text: string): string =>
  text
    .replace(/…(?:[\s,]*…)+/g, MASK)
    .replace(/\s+/g, " ")
    .trim();

function readMessage(result: unknown): string {
  if (!isRecord(result)) return Array.isArray(result) ? readMessage(result[0]) : asText(result);
  const { error, message, detail, content, text, code, type } = result;
  return readMessage([error, message, detail, content, text, code, type].find((one) => one && one !== true) ?? "");
}

const listStrings = (value: unknown, depth = 4): string[] =>
  typeof value === "string"
    ? [value]
    : depth > 0 && value && typeof value === "object"
      ? Object.values(value).flatMap((one) => listStrings(one, depth - 1))
      : [];

/** A tool's error without what differs between calls and may name a person: its arguments, ids, numbers and names. */
export function describeError({ arguments: args, result }: ToolCall): string {
  const inJson = typeof result === "string" && /^\s*\{/.test(result);
  const field = inJson ? /["'](?:error|message|detail)["']:\s*(["'])(.+?)\1/.exec(result.slice(0, 1000)) : undefined;
  let message = (inJson ? (field?.[2] ?? "") : readMessage(result)).trim().split("\n", 1)[0]!.slice(0, MESSAGE_CHARS);
  const [, status = ""] = /(?:^|HTTP |status(?: code)?:? |error(?: code)?:? )([45]\d\d)\b/i.exec(message) ?? [];
  if (STATUS_CODES[status]) return `HTTP ${status} ${STATUS_CODES[status]}`;
  message = message.replace(/^(?:error\s*:\s*|an error occurred[^:]*:\s*)+/i, "");
  const given = new Set(
    listStrings(args).flatMap((one) => one.slice(0, MESSAGE_CHARS).match(/[\p{L}\p{N}_]+/gu) ?? []),
  );
  // A sentence among the arguments shares small words with any message, so only whole values and names are masked.
  const values = new Set(listStrings(args));
  const masked = message
    .replace(QUOTED, MASK)
    .replace(VALUE, MASK)
    .replace(NAME, (word) => (/^(Not|Found|Error|Request|Failed)$/.test(word) ? word : MASK))
    .replace(/[\p{L}_]+/gu, (word) => (values.has(word) || (given.has(word) && /^\p{Lu}/u.test(word)) ? MASK : word));
  return shorten(joinMasks(masked).replace(/[.!]$/, ""), KIND_CHARS);
}

/** One kind of failure. Only `error` comes from the conversation, and only its digest is stored with the counts. */
export interface Found extends Pick<Symptom, "check" | "tool" | "crash" | "exception"> {
  key: string;
  error?: string;
}

const withKey = (found: Omit<Found, "key">): Found => ({ ...found, key: digest(found, 12) });

/** Whether a tool's error came with no message. */
export const isWordless = ({ key, check, tool }: Found): boolean => withKey({ check, tool, error: "" }).key === key;

export function findSymptoms(
  interaction: Interaction,
  outcomes: Record<string, string | undefined>,
  broken?: BrokenReason,
): Found[] {
  const failed = Object.keys(outcomes).filter((check) => outcomes[check] === "failed");
  const crashed = broken !== undefined && AGENT_FAULTS.includes(broken);
  if (failed.length === 0 && !crashed) return [];
  const turns = interaction.turns ?? [interaction];
  const calls = turns.flatMap(({ toolCalls }) => toolCalls);
  const blameless = listBlamelessTools(interaction, outcomes as CheckResults);
  const found = failed.flatMap((check): Omit<Found, "key">[] => {
    const own = calls
      .filter(({ name }) => blameless?.get(check)?.includes(name) === false)
      .filter(({ outcome }) => check !== "tools_succeeded" || outcome === "failed")
      .map((call) => ({
        check,
        tool: shorten(call.name, NAME_CHARS),
        ...(check === "tools_succeeded" && { error: describeError(call) }),
      }));
    return own.length > 0 ? own : [{ check }];
  });
  const exception = turns.find((turn) => turn.failed)?.exception;
  const all = [...found, ...(crashed ? [{ crash: broken, ...(exception && { exception }) }] : [])].map(withKey);
  return [...new Map(all.map((one) => [one.key, one])).values()];
}

type Tally = Omit<Symptom, "conversations" | "conversation" | "firstSeen" | "lastSeen"> & {
  conversations: Set<string>;
  first: number;
  last: number;
};

/** Tells two conversations apart. It is too short to be tested against a guess at the id, which may be a phone number. */
export const hashConversation = (id: string): string => digest(id, 4);

export function createSymptomCounter() {
  const byVersion = new Map<string | null, Map<string, Tally>>();
  return {
    add(interaction: Interaction, outcomes: Record<string, string>, broken: BrokenReason | undefined): void {
      const { version = null, itemCount, startedAt, traceId, conversationId } = interaction;
      for (const { key, error: _error, ...kind } of findSymptoms(interaction, outcomes, broken)) {
        const own = byVersion.get(version) ?? byVersion.set(version, new Map()).get(version)!;
        // The clones keep a substring from holding its whole trace in memory.
        const blank = () => ({ traffic: 0, traceIds: [], conversations: new Set<string>(), first: startedAt, last: 0 });
        const tally = own.get(key) ?? own.set(key, { ...structuredClone(kind), ...blank() }).get(key)!;
        tally.traffic += itemCount;
        tally.conversations.add(structuredClone(conversationId ?? interactionKey(interaction)));
        tally.traceIds = [...new Set([...tally.traceIds, structuredClone(traceId)])]
          .sort(compareText)
          .slice(0, MAX_TRACE_IDS);
        [tally.first, tally.last] = [Math.min(tally.first, startedAt), Math.max(tally.last, startedAt)];
      }
    },

    /** Adds to a version's figures its commonest symptoms. `scale` is the window's traffic divided by the pool's. */
    addTo(part: VersionTraffic, scale: number): VersionTraffic {
      const all = [...(byVersion.get(part.version) ?? [])]
        .sort(([a, ofA], [b, ofB]) => ofB.traffic - ofA.traffic || compareText(a, b))
        .map(([key, { conversations, first, last, ...tally }]): [string, Symptom] => [
          key,
          {
            ...tally,
            traffic: tally.traffic * scale,
            conversations: conversations.size,
            conversation: conversations.size === 1 ? hashConversation([...conversations][0]!) : undefined,
            firstSeen: isoTime(first),
            lastSeen: isoTime(last),
          },
        ]);
      const rest = all.splice(MAX_SYMPTOMS).map(([, one]) => one);
      if (rest[0]) {
        const { firstSeen, lastSeen } = rest[0];
        const [traffic, conversations] = [sumBy(rest, (one) => one.traffic), sumBy(rest, (one) => one.conversations)];
        all.push([OTHER_VALUES, { traffic, conversations, traceIds: [], firstSeen, lastSeen }]);
      }
      return all.length > 0 ? { ...part, symptoms: Object.fromEntries(all) } : part;
    },
  };
}
export type SymptomCounter = ReturnType<typeof createSymptomCounter>;
