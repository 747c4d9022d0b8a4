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

const regex =
  (flags: string) =>
  (parts: TemplateStringsArray, ...values: string[]) =>
    new RegExp(String.raw(parts, ...values), flags);

/** The zeros of the Arabic, Persian, Devanagari, Bengali and Thai digits. */
const ZEROS = [0x660, 0x6f0, 0x966, 0x9e6, 0xe50];

/**
 * Writes digits, dashes and spaces as ASCII does, and blanks the escapes of text that was quoted from a URL or from
 * code. Each character keeps its place, so a match in the result is a match in the text.
 */
const toPlain = (text: string): string =>
  text
    .replace(/\\[nrt]|%(?:20|2B|3A|0A)/g, (escape) => (escape === "%2B" ? "+" : "").padStart(escape.length))
    // Beside a letter, a long dash is punctuation and joins no id.
    .replace(/(?<=\p{L})[\u2012-\u2015]|[\u2012-\u2015](?=\p{L})/gu, " ")
    .replace(/(?![ -~])[\p{Nd}\p{Pd}\p{Zs}\u2212\uff01-\uff5e]/gu, (character) => {
      const code = character.charCodeAt(0);
      if (/[\p{Pd}\u2212]/u.test(character)) return "-".repeat(character.length);
      if (/\p{Zs}/u.test(character)) return " ";
      if (code > 0xff00) return character.normalize("NFKC");
      const zero = ZEROS.find((one) => code >= one && code < one + 10);
      return zero === undefined ? character : String(code - zero);
    });

const inPlainText =
  (detect: Detector): Detector =>
  (text, field) =>
    detect(toPlain(text), field);

/** Only Latin letters make a number part of an id. Chinese, Japanese and Korean put no space around one. */
const ID_CHARACTER = String.raw`[\p{sc=Latin}\d]`;
const START = String.raw`(?<!${ID_CHARACTER}(?<!\b(?:cc|card|iban|ssn|tel)))`;
const END = `(?!${ID_CHARACTER})`;

/** Matches any of these words. Those of `unspaced` need no gap around them. */
const anyWord = (words: string, unspaced = "(?!)"): RegExp =>
  regex("iu")`(?<![\p{sc=Latin}\p{sc=Cyrillic}])(?:${words})(?![\p{sc=Latin}\p{sc=Cyrillic}])|${unspaced}`;

const splitWords = (name: string): string => name.replace(/(?<=[a-z])(?=[A-Z])|_/g, " ");
const getWordsBefore = (text: string, start: number): string => splitWords(text.slice(Math.max(0, start - 32), start));

const OTHER_NUMBER = regex(
  "iu",
)`(?:\b(?:order|invoice|booking|reservation|confirmation|tracking|ticket|case|item|sku|serial|ref|reference|transaction|policy|zip|id|commande|pedido|ordine)s?(?: ?(?:number|no|nr|id))?|(?:bestell|auftrags|rechnungs|kunden)(?:ung|nummer)|订单号?|注文番号)(?: is| ist| est| es|是|は)?[ .:#]*$`;

/** Whether the word before a number, or else its field's name, calls it an order's number or the like. */
const isOtherNumber = (text: string, field: string, start: number): boolean =>
  OTHER_NUMBER.test(start > 0 ? getWordsBefore(text, start) : splitWords(field));

/** Whether the field's name, or the few words around a match, say what it is. */
function isLabelled(label: RegExp, text: string, field: string, { start, end }: Pick<Match, "start" | "end">): boolean {
  const [nextWord = ""] = /^[ (-]{0,2}\p{L}{1,8}/u.exec(text.slice(end, end + 10)) ?? [];
  return (
    label.test(`${splitWords(field)} ${getWordsBefore(text, start)} ${nextWord}`) && !isOtherNumber(text, field, start)
  );
}

/** An address ends where a script without spaces begins, or it would take the sentence with it. */
const UNSPACED = String.raw`[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{sc=Hang}\p{sc=Thai}]`;
const inOneScript = (characters: string, count: string): string =>
  String.raw`(?:(?:(?!${UNSPACED})[\p{L}\p{M}${characters}])${count}|(?:(?=\p{L})${UNSPACED})${count})`;
const EMAIL = regex(
  "gu",
)`(?=[\p{L}\p{N}])${inOneScript(String.raw`\p{N}._%+'-`, "{1,64}")}(?:@|%40)(?:${inOneScript(String.raw`\p{N}-`, "{1,63}")}\.){1,8}(?!(?:png|jpe?g|gif|svg|webp)\b)${inOneScript("", "{2,24}")}`;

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
  /^(?:4\d{12}|(?:2[2-7]|[3-6]\d)\d{12,17}|(?:1800|2131)\d{11}|0604\d{8,15}|(?:50(?:18|20|38)|5893|6304|6390|6759|676[1-3])\d{8,9})$/;
const CARD_LABEL = anyWord(
  String.raw`cards?|cardnumber|creditcard|cc|pan|visa|mastercard|amex|maestro|credit|debit|(?:kredit)?karten?(?:nummer)?|carte|tarjeta|carta|cartão|карт\p{L}{1,2}`,
  "卡号|カード|카드",
);
/**
 * A lookahead, so that each group of digits is tried as the start: other numbers may stand right before a card. A
 * transcript of speech has each digit by itself.
 */
const CARD = regex(
  "giu",
)`(?=\d)${START}(?<!\d\.)(?=(\d{12,19}|\d{4}(?:(?: {1,2}| - |[./-])\d{1,6}){2,4}|\d{8} \d{8}|(?<!\d )\d(?: \d){14,15}(?! \d))(?:${END}|exp|cvv))`;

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
    // Maestro's shortest numbers look like a parcel's.
    const isIssued = (value: string) =>
      ISSUED.test(value) || (/^5[6-8]\d{10}$/.test(value) && !isOtherNumber(text, field, start));
    const valid = readings.find(({ value }) => passesLuhn(value) && (labelled || isIssued(value)));
    // A mistyped card number is still nearly all of a real one.
    const sure = valid !== undefined || (labelled && likeliest.value.length >= 15);
    if (sure) reached = (valid ?? likeliest).end;
    yield { ...(valid ?? likeliest), sure };
  }
}

const SSN = regex("giu")`(?=\d)${START}(?<!-(?<!ssn-))\d{3}([ .-]?)\d{2}\1\d{4}${END}(?!-\d)`;
const SSN_LABEL = /\b(ssn|ss ?#|social security|my social\b)/i;

const ssn: Detector = (text, field) =>
  [...text.matchAll(SSN)].map((found) =>
    toMatch(found, digitsIn(found[0]), found[1] === "-" || isLabelled(SSN_LABEL, text, field, toMatch(found))),
  );

const IPV4 = regex("giu")`(?=\d)${START}(?<!\d\.|version:? |(?:chrome|edg)/)\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)`;
const IPV6 = regex(
  "giu",
)`${START}(?:[\da-f]{1,4}|(?=::))(?::[\da-f]{0,4}){2,7}(?:(?:\.\d{1,3}){3})?(?<![\da-f]:)${END}`;

const ip: Detector = (text) =>
  [...text.matchAll(IPV4), ...(text.includes(":") ? text.matchAll(IPV6) : [])]
    // Short ones such as a::b or 1::2 are more often code than an address.
    .filter(([found]) => found.length >= 7 && /\d/.test(found) && isIP(found) > 0)
    .map((found) => toMatch(found, found[0].toLowerCase()));

const IBAN = regex("giu")`${START}(?=([a-z]{2} ?\d{2}(?:[ .-]?[a-z\d]){11,30}))`;

async function loadIban(): Promise<Detector> {
  const { countrySpecs, validateIBAN, ValidationErrorsIBAN } = await import("ibantools");
  return function* (text, field) {
    for (const { index: start, 1: run = "" } of text.matchAll(IBAN)) {
      // The run may go on into the next words, and the country says where the number ends.
      const characters = [...run.matchAll(/[a-z\d]/gi)].slice(
        0,
        countrySpecs[run.slice(0, 2).toUpperCase()]?.chars ?? 0,
      );
      const value = characters.join("").toUpperCase();
      const { errorCodes } = validateIBAN(value);
      // Some countries add a check of their own, which an otherwise valid number need not pass to be private.
      const tolerated = [ValidationErrorsIBAN.WrongAccountBankBranchChecksum];
      // A mistyped one is still nearly all of a real one.
      if (isLabelled(/iban/i, text, field, { start, end: start }))
        tolerated.push(ValidationErrorsIBAN.WrongIBANChecksum);
      if (errorCodes.every((code) => tolerated.includes(code)))
        yield { start, end: start + characters.at(-1)!.index + 1, value, sure: true };
    }
  };
}

const NORTH_AMERICAN = String.raw`(?:(?:\+|00)?1[ .-])?(?:\(\d{3}\) ?|\d{3}(?:[ .-]| - ))\d{3}(?:[ .-]| - )\d{4}`;
/** The fixed form comes first, so that it ends where the next number of a list begins. German puts a slash after the area code. */
const PHONE = regex(
  "giu",
)`(?=[\d(+])${START}(?<![_$€£+]|\d[.:-]|\d/(?<!\d{4}/)|\p{sc=Latin}[/-](?<!(?:tel|phone|cell|fax).))(?:${NORTH_AMERICAN}(?![.-]\d| \d{4})|(?:(?:\+\d\d |0[1-9])\d{1,4} ?/ ?|\+?(?:\(\+?\d{1,5}\)[ .-]?)?)\d(?:(?:[ .-]|[ .-]?\(\d{1,4}\)[ .-]?)?\d){4,16})(?: ?(?:x|ext\.?) ?\d{1,6})?${END}(?![.:]\d|[,/]\d\d?\b)`;
const PHONE_LABEL = anyWord(
  String.raw`(?:tele|cell|mobile)?phone(?:s|number)?|t[eé]l[eé](?:ph|f)o+n\p{L}{0,7}|t[eé]l|tlf|mobile?|mob|m[oó]vil|cell|cell?ular\p{L}?|mon portable|(?:handy|ruf|mobil)nummer|handy|fax|whatsapp|msisdn|телефон\p{L}{0,2}|тел`,
  "电话|電話|手机|手機|携帯|전화|휴대폰|هاتف|جوال|फ़?ोन|मोबाइल",
);
/** These say so in a sentence, but not as a field's name: `text`, `message` and `call` hold anything. */
const PHONE_PHRASE = anyWord(
  String.raw`call(?:ed|ing)?|dial|ring|text|sms|reach|contact me|answering|messages?|(?:desk|office)\W*$|(?:my|new) number|meine nummer|ruf\p{L}{0,2}|anrufen|(?:mon|mi|meu|mio) n[uú]m[eé]ro|appel\p{L}{1,2}|ll[aá]m\p{L}{1,5}|chiam\p{L}{1,5}|lig(?:ue|ar)|мой номер`,
);
/** North America's form, a national number that starts with the trunk prefix 0, an area code in brackets, or China's mobiles. */
const PHONE_SHAPE = regex(
  "",
)`^(?:${NORTH_AMERICAN}|(?!\d{5}-\d{4}$)\(?0[1-9]\d{0,3}\)?(?:(?:[ .-]| ?/ ?)\d{2,8}){1,4}|(?:\d )?\(\d{2,4}\) ?\d{3,5}(?:[ -]\d{2,4}){1,2}|1[3-9]\d([ -])\d{4}\1\d{4})$`;
const DATE_OR_AMOUNT =
  /^(?:\d{4}([.-])\d\d?\1\d\d?|\d\d?([.-])\d\d?\2\d{4})(?: |$)|^\+?\d+\.\d\d?$|^20\d\d[01]\d[0-3]\d$|^\d\d?\.\d\d-\d\d?\.\d\d$|^(?:19|20)\d\d[ -](?:19|20)\d\d$/;
/** Groups with no trunk prefix, as in 612 34 56 78, 98765 43210 or 71-33-52-22. An id is seldom written in such groups. */
const GROUPED_PHONE =
  /^(?:(?=.*\d{3})(?=.{10})\d{1,5}(?: \d{2,7}){1,3}|\d{2,3}(?:-\d\d){3}|\(\d{2,3}\) ?\d{3}[ -]\d{3})$/;
/** This may as well be two numbers, so it counts only where no word follows. */
const LOCAL_PHONE = /^\d{3,4} \d{4}$/;
/** An amount with spaces for its thousands, a round number or a year. */
const GROUPED_OTHER = /^\d\d?(?: \d{3})+$|00(?: |$)|\b(?:19|20)\d\d\b/;
const NUMBER_OR_CURRENCY_BEFORE = /(?:\d[\s,]*|(?:\p{Sc}|\b[A-Z]{3}) ?)$/u;
const NUMBER_OR_CURRENCY_AFTER = /^(?:\s*\d| ?(?:\p{Sc}|%|[A-Z]{3}\b|zł|Kč|kr|Ft|руб|euro|dollar))/u;

function isGroupedPhone(text: string, { index, 0: number }: RegExpExecArray): boolean {
  const end = index + number.length;
  const [before, after] = [text.slice(Math.max(0, index - 5), index), text.slice(end, end + 8)];
  return (
    (GROUPED_PHONE.test(number) || (LOCAL_PHONE.test(number) && !/^ \p{L}/u.test(after))) &&
    !GROUPED_OTHER.test(number) &&
    !NUMBER_OR_CURRENCY_BEFORE.test(before) &&
    !NUMBER_OR_CURRENCY_AFTER.test(after)
  );
}

async function loadPhone(): Promise<Detector> {
  const { findPhoneNumbersInText, isPossiblePhoneNumber } = await import("libphonenumber-js");
  return function* (text, field) {
    for (const found of text.matchAll(PHONE)) {
      const number = found[0].replace(/ ?[a-z].*/i, "");
      const digits = digitsIn(number);
      if (digits.length < 7 || DATE_OR_AMOUNT.test(number)) continue;
      const international = number.replace(/^00/, "+").replace(/\(0\)|\//g, "");
      const isInternational =
        international.includes("+") &&
        (isPossiblePhoneNumber(international) || findPhoneNumbersInText(international).length > 0);
      const hasShape =
        (digits.length >= 9 && PHONE_SHAPE.test(number)) || (digits.length <= 11 && isGroupedPhone(text, found));
      const sure =
        isInternational ||
        (hasShape && !isOtherNumber(text, field, found.index)) ||
        isLabelled(PHONE_LABEL, text, field, toMatch(found)) ||
        isLabelled(PHONE_PHRASE, text, "", toMatch(found));
      // The last digits are the same with and without the country's code.
      yield toMatch(found, digits.slice(-9), sure);
    }
  };
}

const SECRET_NAME = String.raw`(?:pass(?:word|wd|phrase|code|wort)|pwd|kennwort|mot de passe|contraseña|\bsenha|wachtwoord|пароль|密码|パスワード|secret|(?:api|access|account|private|secret|subscription|instrumentation|functions)[ _-]?key|(?:access|auth|refresh|session|api|id)[ _-]?token)`;
/** Any other token may be a coin or a word, so it counts only if it is long. A page's token grants nothing. */
const TOKEN_NAME = String.raw`(?<!(?:page|next|continuation)[_-]?)token`;
const SECRET_FIELD = regex("i")`(?:${SECRET_NAME}|^authorization|^(?:set-)?cookie|connection[_-]?string)$`;
const TOKEN_FIELD = regex("i")`${TOKEN_NAME}$`;
/** What a tool's description or a form has in a secret's place. */
const NO_SECRET = /^(?:<\w+>|(?:string|required|optional|true|false|null|none|undefined)\W*)$/i;
/** From a name to its value, in JSON, code, a header or Markdown. */
const ASSIGNED = String.raw`\\?["'*]{0,2} {0,8}[=:：]\*{0,2} {0,8}`;
/** What the library lacks: Azure's keys, which have no prefix, and tokens known by their place. Group 1 is the secret. */
const SECRETS = [
  regex("gid")`${SECRET_NAME}${ASSIGNED}\\?["'\x60]((?=\S)[^\n"'\x60\\]{4,4096})`,
  // In a URL an ampersand ends the value, and anywhere else it may be a part of it.
  regex(
    "gid",
  )`(?:${SECRET_NAME}|[?&]sig)${ASSIGNED}(?!\x60|https?:)((?:[^\s"'\\;&,<>，。]|[&,](?![\w.-]{1,32}=|[\s"']|$)){4,4096})`,
  regex(
    "gid",
  )`(?:${TOKEN_NAME}${ASSIGNED}\\?["']?|[?&]code=(?=[\w%=-]{32}))((?=[\w.~+/=-]{0,64}\d)[\w.~+/=%-]{12,4096})`,
  regex(
    "gid",
  )`(?:${SECRET_NAME} ?(?:is|was|ist|lautet|est|es|é|是|は):? ?|--password )["']?((?=[!-~]{0,64}\d)[!#-&(-;=?-~]{5,256}(?<![.,]))`,
  regex("gid")`<${SECRET_NAME}>([^<]{4,4096})</`,
  /\b(?:Bearer|(?:authorization\W{1,4})(?:Basic|Token)) ((?=\S{0,64}[\d=])[\w.~+/=-]{16,8192})/dgi,
  /\bBasic ((?=\S{0,64}[\d=])(?=\S{0,64}[A-Z])[\w+/=]{16,8192})/dg,
  /(?<![\w-])(eyJ[\w-]{8,4096}\.[\w-]{8,8192}\.[\w-]{0,4096})/dg,
  /(?<![\w-])((?:sk|rk)[-_](?=[\w-]{0,64}\d)[\w-]{20,256}|AIza[\w-]{35}|hf_\w{30,64})/dg,
  /:\/\/[^\s:/@]{0,256}:([^\s/@]{1,256}(?:@[^\s/@"',]{1,64})?)@/dg,
  /(-----BEGIN [A-Z ]{0,16}PRIVATE KEY[A-Z ]{0,8}-----(?:[\w\s+/=\\:,]|-(?!-)){0,16384}(?:-----END [A-Z ]{1,32}-----)?)/dg,
];

/** In India a PIN code of six digits is a postal code. */
const CODE_NAME = String.raw`(?:m?pin(?! ?code\D{0,8}\d{6})(?: ?code)?|cvv2?|cvc2?|otp|(?:security|verification) code|geheimzahl|prüfziffer|cryptogramme)`;
const CODE_FIELD = regex("iu")`\b${CODE_NAME}(?: code| number)? \d+$`;
const CODE = regex(
  "gidu",
)`(?<!\p{sc=Latin})${CODE_NAME}(?: (?:code|number|on the back))?(?: (?:is|was|to|ist|lautet|est|es|é)|是|は)?[ :=#"'*\\-]{0,6}(\d{3,8})${END}(?![.,:/-]\d)`;

const BARE_CODE = /^\s*(\d{3,8})[.!]?\s*$/dg;
const ASKS_FOR_CODE = regex("iu")`(?<!\p{sc=Latin})${CODE_NAME}(?!\p{sc=Latin})`;

/** Gives a reply that is only a few digits as a named field, if the message before it spoke of a PIN or security code. */
export const nameRequestedCode = (question: string, reply: string): { pin: string }[] =>
  [...reply.matchAll(BARE_CODE)].flatMap(([, pin = ""]) => (ASKS_FOR_CODE.test(question) ? { pin } : []));

/** PINs and cards' security codes. The same digits go wherever else they stand alone, once a cue has named them. */
const code: Detector = (text, field) => {
  const find = (pattern: RegExp, sure: boolean) =>
    [...text.matchAll(pattern)].map(({ indices, 1: value = "" }) => {
      const [start, end] = indices![1]!;
      return { start, end, value, sure };
    });
  return [
    ...find(CODE, true),
    ...find(BARE_CODE, /^\d+$/.test(text) && CODE_FIELD.test(`${splitWords(field)} ${text}`)),
  ];
};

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
    const isWhole = text.length >= 4 && (SECRET_FIELD.test(field) || (text.length >= 12 && TOKEN_FIELD.test(field)));
    ranges = isWhole ? [[0, text.length]] : [];
    if (text.length >= 16) for (const rule of rules) rule.file({ content: text, ext: ".txt", filePath: "text.txt" });
    for (const pattern of SECRETS) for (const { indices } of text.matchAll(pattern)) ranges.push(indices![1]!);
    return ranges
      .map(([start, end]) => ({ start, end, value: text.slice(start, end), sure: true }))
      .filter(({ value }) => !NO_SECRET.test(value))
      .concat([...inPlainText(code)(text, field)]);
  };
}

/** In the order of precedence, for text that two of them match. A library is loaded only when its kind is asked for. */
export const DETECTORS: Record<RedactionKind, () => Detector | Promise<Detector>> = {
  secret: loadSecret,
  email: () => inPlainText(email),
  iban: () => loadIban().then(inPlainText),
  card: () => inPlainText(card),
  ssn: () => inPlainText(ssn),
  ip: () => inPlainText(ip),
  phone: () => loadPhone().then(inPlainText),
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
