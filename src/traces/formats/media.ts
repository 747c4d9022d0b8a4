// Replaces images, audio and files with placeholders such as `[image]`, wherever they are.
import { isRecord } from "../../util/collections.ts";
import { toText } from "../span.ts";

const MEDIA =
  /^(?:input_|output_|hosted_)?(blob|binary|data|uri|file|media|document|image|audio|video)(?:[_-](url|file|data))?$/;
/** Gemini's and Bedrock's blocks have no `type`: the key says what they are. */
const MEDIA_KEYS = ["inline_data", "inlineData", "file_data", "fileData", "image", "document", "video", "audio"];

const toPlaceholder = (hint: string): string => `[${/image|audio|video/.exec(hint)?.[0] ?? "file"}]`;

/** Returns the placeholder of a content block, or undefined if the block is no medium. */
export function readMedia(raw: Record<string, unknown>): string | undefined {
  const type = toText(raw.type);
  const key = MEDIA.test(type) ? type : type ? undefined : MEDIA_KEYS.find((name) => isRecord(raw[name]));
  if (!key) return undefined;
  const media = type ? raw : (raw[key] as typeof raw);
  const mimeType = media.mime_type ?? media.mimeType ?? media.media_type ?? media.mediaType;
  return toPlaceholder(toText([media.modality, mimeType, key]));
}

/** How the common file types begin in base64. */
const SIGNATURES = Object.entries({
  image: /^(iVBORw0KGgo|\\?\/9j\\?\/|R0lGOD|UklGR.{6}XRUJQ)/,
  audio: /^(SUQz|T2dnUw|ZkxhQ|UklGR)/,
  file: /^(JVBERi|UEsDB)/,
});
const MIN_BASE64_CHARS = 64;
/** Base64 of no known type counts from this length on, which is more than a key or a token has. */
const MIN_UNKNOWN_CHARS = 2000;
/** A data URI, or a long run of base64. Inside JSON text, its slashes and line breaks may be escaped. */
const BASE64 = /data:([\w.+/\\-]{0,99})(?:;[\w=.-]+){0,3};base64,[\w+/\\=-]+|(?<![\w+/\\-])[\w+/\\-]{64}[\w+/\\=-]*/g;

function replaceBase64(found: string, mimeType: string | undefined): string {
  const start = found.slice(0, MIN_UNKNOWN_CHARS);
  const isUnknown = found.length >= MIN_UNKNOWN_CHARS && [/[a-z]/, /[A-Z]/, /\d/].every((kind) => kind.test(start));
  const type =
    mimeType ?? SIGNATURES.find(([, signature]) => signature.test(start))?.[0] ?? (isUnknown ? "" : undefined);
  // A backslash at the end escapes the quote that follows.
  return type === undefined ? found : toPlaceholder(type) + /\\*$/.exec(found.slice(-8))![0];
}

/** Skips from space to space, which is many times faster on prose than the pattern is. */
function mayHoldBase64(text: string): boolean {
  for (let at = 0; at + MIN_BASE64_CHARS <= text.length;) {
    const space = text.lastIndexOf(" ", at + MIN_BASE64_CHARS - 1);
    if (space < at) return true;
    at = space + 1;
  }
  return text.includes(";base64,");
}

/** Returns the same value if it holds no media, so that most interactions are not copied. */
export function withoutMedia<T>(value: T): T {
  if (typeof value === "string") return (mayHoldBase64(value) ? value.replace(BASE64, replaceBase64) : value) as T;
  if (typeof value !== "object" || value === null) return value;
  if (isRecord(value) && value.type === "Buffer" && Array.isArray(value.data)) return "[file]" as T;
  const isBlock = isRecord(value) && typeof value.data === "string" && /^\S{64}/.test(value.data);
  const placeholder = isBlock && readMedia(value);
  if (placeholder) return placeholder as T;
  if (Array.isArray(value)) {
    const items = value.map(withoutMedia<unknown>);
    return items.every((item, i) => item === value[i]) ? value : (items as T);
  }
  let copy: T | undefined;
  for (const key in value) {
    const inner = withoutMedia(value[key]);
    if (inner !== value[key]) (copy ??= { ...value })[key] = inner;
  }
  return copy ?? value;
}
