/** Never ends on half of a surrogate pair. */
export const shorten = (text: string, length: number): string =>
  text.length <= length ? text : `${text.slice(0, length - 1).replace(/[\uD800-\uDBFF]$/, "")}…`;

/** A tool's arguments or result, for reading. */
export const asText = (value: unknown): string => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));

export const percent = (share: number): string => `${Number((share * 100).toFixed(1))}%`;

/** Services refuse half of a surrogate pair. `JSON.stringify` escapes exactly those halves, and no whole pair. */
export const replaceLoneSurrogates = (json: string): string =>
  json.replace(/\\\\|\\ud[89a-f][\da-f]{2}/g, (escape) => (escape === "\\\\" ? escape : "\uFFFD"));
