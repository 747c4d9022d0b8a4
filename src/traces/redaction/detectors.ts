// Finds each kind of personal data in a text. Every pattern here is bounded, so time grows with the text's length alone.
import { isIP } from "node:net";
import { RE2JS } from "re2js";
import type { RedactionKind } from "../../config/redaction.ts";
import { sumBy } from "../../util/collections.ts";

export interface Match {
  start: number;
  end: number;
  /** The value without its spacing, so that two spellings of it get one placeholder. */
  value: string;
  /** False for a mere run of digits or the like, which is redacted only if it is recognised elsewhere in the subject. */
  sure: boolean;
}

/** `field` is the name of the JSON field that holds the text, if any. */
export type Detector = (text: string, field: string) => Iterable<Match>;

const digitsIn = (text: string): string => text.replace(/\D/g, "");

const toMatch = ({ index, 0: found }: RegExpExecArray, value = found, sure = true): Match => ({
  start: index,
  end: index + found.length,
  value,
  sure,
});

/** Whether the field's name, or the few words around a match, say what it is. */
function isLabelled(label: RegExp, text: string, field: string, { start, end }: Pick<Match, "start" | "end">): boolean {
  const [nextWord = ""] = /^[ (-]{0,2}\p{L}{1,8}/u.exec(text.slice(end, end + 10)) ?? [];
  const words = `${field} ${text.slice(Math.max(0, start - 32), start)} ${nextWord}`;
  return label.test(words.replace(/(?<=[a-z])(?=[A-Z])|_/g, " "));
}

const EMAIL = /[\p{L}\p{N}][\p{L}\p{N}._%+'-]{0,63}(?:@|%40)(?:[\p{L}\p{N}-]{1,63}\.){1,8}\p{L}{2,24}/gu;

const email: Detector = (text) =>
  /@|%40/.test(text)
    ? [...text.matchAll(EMAIL)].map((found) => toMatch(found, found[0].toLowerCase().replace("%40", "@")))
    : [];

function passesLuhn(digits: string): boolean {
  const doubled = Array.from(digits, Number).map((digit, i) =>
    (digits.length - i) % 2 ? digit : digit * 2 - (digit > 4 ? 9 : 0),
  );
  return sumBy(doubled, Number) % 10 === 0;
}

/** A tenth of all numbers pass Luhn's check, so an issuer's prefix and length must fit too. */
const ISSUED =
  /^(?:4\d{12}|[2-6]\d{13,18}|1800\d{11}|0604\d{8,15}|(?:50(?:18|20|38)|5893|6304|6390|6759|676[1-3])\d{8,9})$/;
const CARD_LABEL = /\b(card|cc|pan|visa|mastercard|amex|maestro|credit|debit)\b/i;
/** A lookahead, so that each group of digits is tried as the start: other numbers may stand right before a card. */
const CARD = /(?<![\p{L}\d]|\d\.)(?=(\d{12,19}|\d{4}(?:[ \u00a0.-]\d{1,6}){2,4})(?![\p{L}\d]))/gu;

function* card(text: string, field: string): Generator<Match> {
  let reached = 0;
  for (const { index: start, 1: run = "" } of text.matchAll(CARD)) {
    if (start < reached) continue;
    // Without its last groups too, which may be the expiry date or the security code.
    const readings = [...run.matchAll(/\d+/g)]
      .map(({ index, 0: group }) => ({ start, end: start + index + group.length }))
      .map((range) => ({ ...range, value: digitsIn(text.slice(start, range.end)) }))
      .filter(({ value }) => value.length >= 12 && value.length <= 19)
      .sort((a, b) => Math.abs(a.value.length - 16) - Math.abs(b.value.length - 16));
    const [likeliest] = readings;
    if (!likeliest) continue;
    const labelled = isLabelled(CARD_LABEL, text, field, likeliest);
    const valid = readings.find(({ value }) => passesLuhn(value) && (labelled || ISSUED.test(value)));
    // A mistyped card number is still nearly all of a real one.
    const sure = valid !== undefined || (labelled && likeliest.value.length >= 15);
    if (sure) reached = (valid ?? likeliest).end;
    yield { ...(valid ?? likeliest), sure };
  }
}

const SSN = /(?<![\p{L}\d-])\d{3}([ .-]?)\d{2}\1\d{4}(?![\p{L}\d]|-\d)/gu;
const SSN_LABEL = /\b(ssn|social security)\b/i;

const ssn: Detector = (text, field) =>
  [...text.matchAll(SSN)].map((found) =>
    toMatch(found, digitsIn(found[0]), found[1] === "-" || isLabelled(SSN_LABEL, text, field, toMatch(found))),
  );

const IPV4 = /(?<![\p{L}\d]|\d\.|version:? )\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)/giu;
const IPV6 =
  /(?<![\p{L}\d])(?:[\da-f]{1,4}|(?=::))(?::[\da-f]{0,4}){2,7}(?:(?:\.\d{1,3}){3})?(?<![\da-f]:)(?![\p{L}\d])/giu;

const ip: Detector = (text) =>
  [...text.matchAll(IPV4), ...(text.includes(":") ? text.matchAll(IPV6) : [])]
    // Short ones such as a::b or 1::2 are more often code than an address.
    .filter(([found]) => found.length >= 7 && /\d/.test(found) && isIP(found) > 0)
    .map((found) => toMatch(found, found[0].toLowerCase()));

const IBAN = /(?<![\p{L}\d])(?=([a-z]{2}\d{2}(?:[ \u00a0-]?[a-z\d]){11,30}))/giu;

async function loadIban(): Promise<Detector> {
  const { countrySpecs, validateIBAN, ValidationErrorsIBAN } = await import("ibantools");
  return function* (text) {
    for (const { index: start, 1: run = "" } of text.matchAll(IBAN)) {
      // The run may go on into the next words, and the country says where the number ends.
      const characters = [...run.matchAll(/[a-z\d]/gi)].slice(
        0,
        countrySpecs[run.slice(0, 2).toUpperCase()]?.chars ?? 0,
      );
      const value = characters.join("").toUpperCase();
      // Some countries add a check of their own, which an otherwise valid number need not pass to be private.
      const errors = validateIBAN(value).errorCodes.filter(
        (code) => code !== ValidationErrorsIBAN.WrongAccountBankBranchChecksum,
      );
      if (errors.length === 0) yield { start, end: start + characters.at(-1)!.index + 1, value, sure: true };
    }
  };
}

const PHONE =
  /(?<![\p{L}\d_#$€£+]|[\p{L}\d][.,:/-](?<!(?:tel|phone|fax):))\+?(?:\(\+?\d{1,4}\)[ .-]?)?\d(?:(?:[ \u00a0.-]|[ .-]?\(\d{1,4}\)[ .-]?)?\d){5,16}(?: ?(?:x|ext\.?) ?\d{1,6})?(?![\p{L}\d]|[.,:/]\d)/giu;
const PHONE_LABEL =
  /\b((tele)?phone|tel|mobile|cell|fax|call(ed|ing)?|dial|ring|text|sms|whatsapp|reach|answering|messages?|msisdn)\b|\b(desk|office)\W*$/i;
/** 555-123-4567 as North America writes it, or a national number that starts with the trunk prefix 0. */
const PHONE_SHAPE =
  /^(?:(?:(?:00)?1[ .-])?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}|\(?0[1-9]\d{0,3}\)?(?:[ .-]\d{2,8}){1,4})$/;
const DATE_OR_AMOUNT =
  /^(?:\d{4}([.-])\d\d?\1\d\d?|\d\d?([.-])\d\d?\2\d{4})(?: |$)|^\d+\.\d\d?$|^(?:19|20)\d\d[ -](?:19|20)\d\d$/;

async function loadPhone(): Promise<Detector> {
  const { findPhoneNumbersInText, isPossiblePhoneNumber } = await import("libphonenumber-js");
  return function* (text, field) {
    for (const found of text.matchAll(PHONE)) {
      const number = found[0].replace(/ ?[a-z].*/i, "");
      const digits = digitsIn(number);
      if (digits.length < 7 || DATE_OR_AMOUNT.test(number)) continue;
      const international = number.replace(/^00/, "+").replace("(0)", "");
      const isInternational =
        international.includes("+") &&
        (isPossiblePhoneNumber(international) || findPhoneNumbersInText(international).length > 0);
      const sure =
        isInternational ||
        (digits.length >= 9 && PHONE_SHAPE.test(number)) ||
        isLabelled(PHONE_LABEL, text, field, toMatch(found));
      // The last digits are the same with and without the country's code.
      yield toMatch(found, digits.slice(-9), sure);
    }
  };
}

const SECRET_NAME = String.raw`(?:pass(?:word|wd|phrase)|pwd|secret|(?:api|access|account|private|secret|subscription|instrumentation)[_-]?key|(?:access|auth|refresh|session|api|id)[_-]?token)`;
const SECRET_FIELD = new RegExp(`(?:${SECRET_NAME}|^token|^authorization|connection[_-]?string)$`, "i");
/** What the library lacks: Azure's keys, which have no prefix, and tokens known by their place. Group 1 is the secret. */
const SECRETS = [
  new RegExp(String.raw`(?:${SECRET_NAME}|[?&]sig)\\?["']? ?[=:] ?\\?["']?([^\s"'\\;&,<>]{4,4096})`, "gid"),
  /\bpassword is ["']?((?=\S{0,64}\d)[^\s"'<>]{5,256}[^\s"'<>.,])/dgi,
  /\b(?:Bearer|Basic) ((?=\S{0,64}[\d=])[\w.~+/=-]{16,8192})/dg,
  /(?<![\w-])(eyJ[\w-]{8,4096}\.[\w-]{8,8192}\.[\w-]{0,4096})/dg,
  /(?<![\w-])((?:sk|rk)[-_](?=[\w-]{0,64}\d)[\w-]{20,256}|AIza[\w-]{35}|hf_\w{30,64})/dg,
  /:\/\/[^\s:/@]{0,256}:([^\s/@]{1,256})@/dg,
  /(-----BEGIN [A-Z ]{0,16}PRIVATE KEY[A-Z ]{0,8}-----[\w\s+/=\\]{0,16384}(?:-----END [A-Z ]{1,32}-----)?)/dg,
];

/** The part of secretlint's interface for rules that its rules use on plain text. Its own engine is asynchronous. */
interface SecretRule {
  meta: { id: string };
  create(context: object, options: object): { file(source: object): unknown };
}

async function loadSecret(): Promise<Detector> {
  const preset = await import("@secretlint/secretlint-rule-preset-recommend");
  let ranges: [number, number][] = [];
  const context = {
    createTranslator: () => () => "",
    report: ({ range }: { range: [number, number] }) => ranges.push(range),
  };
  // One of its rules would let a comment in the text turn the search off.
  const scanners = (preset.rules as unknown as SecretRule[]).filter(({ meta }) => !meta.id.endsWith("filter-comments"));
  const rules = scanners.map((rule) => rule.create(context, { enableIDScanRule: true }));
  return (text, field) => {
    ranges = SECRET_FIELD.test(field) && text.length >= 4 && !/^<\w+>$/.test(text) ? [[0, text.length]] : [];
    if (text.length >= 16) for (const rule of rules) rule.file({ content: text, ext: ".txt", filePath: "text.txt" });
    for (const pattern of SECRETS) for (const { indices } of text.matchAll(pattern)) ranges.push(indices![1]!);
    return ranges.map(([start, end]) => ({ start, end, value: text.slice(start, end), sure: true }));
  };
}

/** In the order of precedence, for text that two of them match. A library is loaded only when its kind is asked for. */
export const DETECTORS: Record<RedactionKind, () => Detector | Promise<Detector>> = {
  secret: loadSecret,
  email: () => email,
  iban: loadIban,
  card: () => card,
  ssn: () => ssn,
  ip: () => ip,
  phone: loadPhone,
};

/** RE2 matches in linear time, whatever the pattern. */
export function patternDetector(pattern: string): Detector {
  const compiled = RE2JS.compile(RE2JS.translateRegExp(pattern));
  return function* (text) {
    for (const matcher = compiled.matcher(text); matcher.find();) {
      const [start, end] = [matcher.start(), matcher.end()];
      if (end > start) yield { start, end, value: text.slice(start, end), sure: true };
    }
  };
}
