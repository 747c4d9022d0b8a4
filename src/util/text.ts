/** Never ends on half of a surrogate pair. */
export const shorten = (text: string, length: number): string =>
  text.length <= length ? text : `${text.slice(0, length - 1).replace(/[\uD800-\uDBFF]$/, "")}…`;

/** A tool's arguments or result, for reading. */
export const asText = (value: unknown): string => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));

export const percent = (share: number): string => `${Number((share * 100).toFixed(1))}%`;

/** Services refuse half of a surrogate pair. `JSON.stringify` escapes exactly those halves, and no whole pair. */
export const replaceLoneSurrogates = (json: string): string =>
  json.replace(/\\\\|\\ud[89a-f][\da-f]{2}/g, (escape) => (escape === "\\\\" ? escape : "\uFFFD"));

/** Many tools write a trace id as a UUID. Any other text stays as it is. */
export const withoutUuidDashes = (id: string): string =>
  /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i.test(id) ? id.replaceAll("-", "") : id;

/** The id as given, in lower case and, if it is a trace id, with and without a UUID's dashes. */
export function listIdSpellings(id: string): string[] {
  const hex = withoutUuidDashes(id.trim()).toLowerCase();
  if (!/^[\da-f]{16,32}$/.test(hex)) return [...new Set([id, id.trim()])];
  return [...new Set([id, hex, hex.replace(/^(.{8})(.{4})(.{4})(.{4})(.{12})$/, "$1-$2-$3-$4-$5")])];
}
