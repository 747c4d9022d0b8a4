// Small pieces of KQL. The API has no parameters, so every value goes through one of these.
import { DAY, isoTime, type Window } from "../../../util/time.ts";

export const SPAN_TABLES = ["requests", "dependencies"];
export const CONTENT_TABLE = "genAIContent";

/** KQL reads JSON's escapes, but also ends a line, and so a literal, at three characters that JSON leaves bare. */
export const text = (value: string): string =>
  JSON.stringify(value).replace(
    /[\u0085\u2028\u2029]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );

export const textList = (values: string[]): string => values.map(text).join(",");
export const datetime = (ms: number): string => `datetime(${isoTime(ms)})`;
export const attribute = (key: string): string => `tostring(customDimensions[${text(key)}])`;
export const anyOf = (...conditions: string[]): string => `(${conditions.join(" or ")})`;
export const allOf = (...conditions: string[]): string => `(${conditions.join(" and ")})`;
export const within = (time: string, { from, to }: Window): string =>
  `${time} >= ${datetime(from)} and ${time} < ${datetime(to)}`;

// `ingestion_time()` is null once rows have left their table, which is why each table has a leg of its own in a union.
export const ingestedIn = (stretch: Window): string => `where ${within("ingestion_time()", stretch)}`;
export const ingestedSince = (since: number): string => `where ingestion_time() >= ${datetime(since)}`;
export const legs = (queries: string[]): string => queries.map((query) => `\n  (${query})`).join(",");

/**
 * The event times that rows ingested since `since` can have. Ingestion replaces one that is more than two days old or
 * one day ahead; a further day either way allows for clocks.
 */
export const eventTimes = (since: number, until: number): Window => ({ from: since - 3 * DAY, to: until + 2 * DAY });
