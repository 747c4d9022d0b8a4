// The span that every source produces, the limits on what is read, and helpers for untrusted attribute values.
import { compareText, groupBy } from "../util/collections.ts";

/** Values are usually text, as exporters write them, but a file may hold them already parsed. */
export type Attributes = ReadonlyMap<string, unknown>;

/** A span event or log record; older emitters write one for each message. */
export interface SpanEvent {
  name: string;
  at: number;
  attributes: Attributes;
}

/** One span, whichever table or file it came from. Times are Unix milliseconds. */
export interface Span {
  traceId: string;
  spanId: string;
  parentId?: string;
  name: string;
  startedAt: number;
  endedAt: number;
  failed: boolean;
  /** The types of the exceptions that were recorded on the span. */
  exceptions?: string[];
  /** Azure Monitor's exporters drop it. */
  statusMessage?: string;
  /** How many spans this one stands for after telemetry sampling. */
  itemCount: number;
  attributes: Attributes;
  /** The JSON that held all the attributes was truncated, so some of them are missing. */
  attributesTruncated?: boolean;
  /** The SDK dropped some attributes, or some events, because the span had more than its limit. */
  attributesDropped?: boolean;
  eventsDropped?: boolean;
  events: SpanEvent[];
  /** The attributes of the resource that emitted it. Rows hold only those that `RESOURCE_COLUMNS` in rows.ts lists. */
  resource?: Attributes;
  /** When Log Analytics ingested it. */
  ingestedAt?: number;
  /** Set on a span that is taken for an agent's because plain model calls are under it. The parent of orphans is made up. */
  standsFor?: "calls" | "orphans";
}

/** A file does not say when a span was ingested, so its end stands in. */
export const getIngestionTime = ({ ingestedAt, endedAt }: Span): number => ingestedAt ?? endedAt;

export const findLastIngestion = (spans: Span[]): number =>
  spans.reduce((last, span) => Math.max(last, getIngestionTime(span)), -Infinity);

/** Returns an attribute of the span or, failing that, of its resource. */
export const getSpanOrResourceText = ({ attributes, resource }: Span, key: string): string | undefined =>
  getText(attributes, key) ?? (resource && getText(resource, key));

const MEBI = 1024 * 1024;

/** The limit for one line of JSON lines, or one record of a JSON document. */
export const MAX_RECORD_CHARS = 64 * MEBI;
/** The limit for one content attribute. Exporters send at most 4 MiB. */
export const MAX_ATTRIBUTE_CHARS = 16 * MEBI;
/** The limit for what a judge is sent. Foundry accepts rows of up to 2 MB. */
export const MAX_INTERACTION_BYTES = 1_900_000;
/** Ids and versions are limited because they are held in memory for the whole pool, and stored. */
export const MAX_ID_CHARS = 1024;
export const MAX_SPANS_PER_TRACE = 50_000;
/** The deepest JSON allowed in an attribute, a tool call's arguments or its result. */
export const MAX_NESTING = 100;
/** The deepest JSON allowed in a file. OTLP needs four levels for each level of an attribute. */
export const MAX_FILE_NESTING = 1000;

/** Returns undefined if the text is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** `JSON.parse` accepts any depth, but `JSON.stringify` and our recursive readers would overflow the stack. */
export function isTooDeep(value: unknown, levels = MAX_NESTING): boolean {
  if (value === null || typeof value !== "object") return false;
  if (levels === 0) return true;
  if (Array.isArray(value)) return value.some((inner) => isTooDeep(inner, levels - 1));
  for (const key in value) if (isTooDeep((value as Record<string, unknown>)[key], levels - 1)) return true;
  return false;
}

/** Renders a value as an exporter would write it. An absent value gives "". */
export function toText(value: unknown): string {
  if (typeof value === "string") return value;
  return value === undefined || value === null || isTooDeep(value) ? "" : JSON.stringify(value);
}

/** An attribute that always holds JSON has text in quotes. */
export const unquote = (value: unknown): unknown =>
  (typeof value === "string" && value.startsWith('"') ? parseJson(value) : undefined) ?? value;

/** Names that differ only in spaces or in Unicode form are the same. `hasName` in kql.ts accepts the same spellings. */
export const cleanName = (name: string): string =>
  /[^!-~]/.test(name) ? name.replace(SPACES, " ").trim().normalize() : name;
export const SPACE = "[\\s\u00a0\u200b\u202f\u3000\ufeff]";
const SPACES = new RegExp(`${SPACE}+`, "g");

export const toArray = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

/** Returns an attribute as text, or undefined if it is absent or empty. */
export function getText(attributes: Attributes, key: string): string | undefined {
  const value = attributes.get(key);
  return value === undefined ? undefined : toText(value) || undefined;
}

/** Picks the value with the longest text. Ties are broken by text and then by type, so input order never matters. */
export function pickLongest<T>(values: T[], asText: (value: T) => string): T {
  return values
    .map((value) => ({ value, text: asText(value), type: value === null ? "null" : typeof value }))
    .reduce((a, b) =>
      (b.text.length - a.text.length || compareText(a.text, b.text) || compareText(a.type, b.type)) > 0 ? b : a,
    ).value;
}

/** Merges copies of a span's attributes, keeping the longest value of each key. */
export function mergeAttributes(copies: Attributes[]): Attributes {
  const byKey = groupBy(
    copies.flatMap((copy) => [...copy]),
    ([key]) => key,
  );
  return new Map(
    [...byKey].map(([key, entries]) => [
      key,
      pickLongest(
        entries.map(([, value]) => value),
        toText,
      ),
    ]),
  );
}

export const serializeEvent = ({ name, at, attributes }: SpanEvent): string =>
  JSON.stringify([name, at, [...attributes].map(([key, value]) => `${key}=${toText(value)}`).sort()]);

/** This attribute marks a row whose content was copied or moved to the GenAI content table. */
export const CONTENT_ID = "_MS.GenAIContentId";
