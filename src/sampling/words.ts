// Splits text into hashed words, in any script and without a dictionary.

const SPACE = 1;
const LETTER = 2;
const DIGIT = 3;
/** Apostrophes and invisible characters are skipped, so that "don't" and "dont" are one word. */
const IGNORED = 4;
/** A joiner holds an id, an address or a path together. */
const JOINER = 5;
/** Chinese and Japanese have no spaces, and a word is about two characters. */
const IDEOGRAPH = 6;
/** Thai and its neighbours have no spaces, and a syllable is about three letters. */
const UNSPACED = 7;

const CHAR_KINDS: [RegExp, number][] = [
  [/['’`\p{Default_Ignorable_Code_Point}]|\u0307/u, IGNORED],
  [/[-_@./:=]/, JOINER],
  [/\p{N}/u, DIGIT],
  [/[^\p{L}\p{M}]/u, SPACE],
  [/[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}ー]/u, IDEOGRAPH],
  [/[\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}\p{sc=Tibetan}]/u, UNSPACED],
];

/** This cache fills as characters are met. A lookup is many times faster than a Unicode regular expression. */
const kindByCode = new Uint8Array(0x110000);
const classifyChar = (code: number): number =>
  (kindByCode[code] = CHAR_KINDS.find(([pattern]) => pattern.test(String.fromCodePoint(code)))?.[1] ?? LETTER);
const getCharKind = (code: number): number => kindByCode[code] || classifyChar(code);
/** Calls the slow `codePointAt` only for characters that may be surrogate pairs. */
function codeAt(text: string, at: number): number {
  const code = text.charCodeAt(at);
  return code < 0xd800 ? code : text.codePointAt(at)!;
}
const charWidth = (code: number): number => (code > 0xffff ? 2 : 1);

/** Words with the same first letters count as one ("charge", "charged"). This stemming works in any language. */
const STEM_LETTERS = 5;

const FNV_BASIS = 0x811c9dc5 | 0;
const addToHash = (hash: number, code: number): number => Math.imul(hash ^ code, 0x01000193);

export function hashName(name: string): number {
  let hash = FNV_BASIS;
  for (let i = 0; i < name.length; i++) hash = addToHash(hash, name.charCodeAt(i));
  return hash;
}

const NON_ASCII = /[\u0080-\uffff]/;

/** Folds case and Unicode variants. It goes through upper case, so that "ß" equals "SS". */
export const fold = (text: string): string =>
  (NON_ASCII.test(text) ? text.normalize("NFKC").toUpperCase() : text).toLowerCase();

/**
 * In a script without spaces, the "words" are overlapping n-grams. The last two bits of a word's hash say how many
 * neighbours it overlaps on each side.
 */
export const getOverlap = (hash: number): number => hash & 3;

/** The output buffers of `findWords`, filled from index 0. Callers reuse them to avoid allocation. */
export interface Words {
  hashes: number[];
  /** The start and the end of each word. They are recorded only if the caller supplies this array. */
  offsets?: number[];
}

/** Hashes the words of a folded text into `words`, and returns their count. It skips numbers and ids with digits. */
export function findWords(text: string, words: Words): number {
  const kinds = kindByCode;
  let count = 0;
  // Between two spaces lies one word, several that are joined, or an id.
  let countAtSpace = 0;
  let hasDigit = false;
  let hash = FNV_BASIS;
  let letters = 0;
  let start = 0;
  for (let at = 0; at <= text.length;) {
    // Most letters are a to z, and need no table.
    for (let code; at < text.length && (code = text.charCodeAt(at)) >= 97 && code <= 122; at++) {
      if (letters++ < STEM_LETTERS) hash = addToHash(hash, code);
    }
    const code = at < text.length ? codeAt(text, at) : 32;
    const kind = kinds[code] || classifyChar(code);
    let next = at + charWidth(code);
    if (kind === LETTER) {
      if (letters++ < STEM_LETTERS) hash = addToHash(hash, code);
    } else if (kind === DIGIT) hasDigit = true;
    else if (kind !== IGNORED) {
      if (letters > 0 && !hasDigit) count = pushWord(words, count, hash << 2, start, at);
      if (kind !== JOINER) {
        if (hasDigit && count > countAtSpace) count = truncateWords(words, countAtSpace);
        if (kind !== SPACE) [next, count] = readUnspaced(text, at, words, count);
        countAtSpace = count;
        hasDigit = false;
      }
      hash = FNV_BASIS;
      letters = 0;
      start = next;
    }
    at = next;
  }
  return count;
}

function pushWord({ hashes, offsets }: Words, count: number, hash: number, start: number, end: number): number {
  hashes[count] = hash;
  if (offsets) {
    offsets[2 * count] = start;
    offsets[2 * count + 1] = end;
  }
  return count + 1;
}

function truncateWords({ hashes, offsets }: Words, count: number): number {
  hashes.length = count;
  if (offsets) offsets.length = 2 * count;
  return count;
}

/** Reads a run of one unspaced script, across punctuation and numbers, as n-grams of two or three letters. */
function readUnspaced(text: string, from: number, words: Words, count: number): [end: number, count: number] {
  const script = getCharKind(codeAt(text, from));
  const letters: number[] = [];
  let end = from;
  for (let at = from; at < text.length;) {
    const code = codeAt(text, at);
    const kind = getCharKind(code);
    if (kind === script) {
      letters.push(at);
      end = at + charWidth(code);
    } else if (kind === LETTER || kind >= IDEOGRAPH) break;
    at += charWidth(code);
  }
  const length = Math.min(script === IDEOGRAPH ? 2 : 3, letters.length);
  for (let first = 0; first + length <= letters.length; first++) {
    let hash = FNV_BASIS;
    for (let i = first; i < first + length; i++) hash = addToHash(hash, codeAt(text, letters[i]!));
    const last = letters[first + length - 1]!;
    count = pushWord(words, count, (hash << 2) | (length - 1), letters[first]!, last + charWidth(codeAt(text, last)));
  }
  return [end, count];
}
