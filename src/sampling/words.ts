const SPACE = 1;
const LETTER = 2;
const DIGIT = 3;
/** Apostrophes and invisible characters: "don't" and "dont" are one word. */
const SILENT = 4;
/** Holds an id, an address or a path together. */
const JOINER = 5;
/** Chinese and Japanese: no spaces, and a word is about two characters. */
const IDEOGRAPH = 6;
/** Thai and its neighbours: no spaces, and a syllable is about three letters. */
const UNSPACED = 7;

const KINDS: [RegExp, number][] = [
  [/['’`\p{Default_Ignorable_Code_Point}]|\u0307/u, SILENT],
  [/[-_@./:=]/, JOINER],
  [/\p{N}/u, DIGIT],
  [/[^\p{L}\p{M}]/u, SPACE],
  [/[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}ー]/u, IDEOGRAPH],
  [/[\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}\p{sc=Tibetan}]/u, UNSPACED],
];

/** Filled as characters are met: a table is many times as fast as a Unicode regular expression. */
const kindByCode = new Uint8Array(0x110000);
const learnKind = (code: number): number =>
  (kindByCode[code] = KINDS.find(([pattern]) => pattern.test(String.fromCodePoint(code)))?.[1] ?? LETTER);
const kindOf = (code: number): number => kindByCode[code] || learnKind(code);
/** `codePointAt`, which is slow, only where it matters. */
function codeAt(text: string, at: number): number {
  const code = text.charCodeAt(at);
  return code < 0xd800 ? code : text.codePointAt(at)!;
}
const widthOf = (code: number): number => (code > 0xffff ? 2 : 1);

/** Words that begin alike are one ("charge", "charged", "charges"): stemming that needs no language. */
const STEM_LETTERS = 5;

const FNV_BASIS = 0x811c9dc5 | 0;
const extend = (hash: number, code: number): number => Math.imul(hash ^ code, 0x01000193);

export function hashName(name: string): number {
  let hash = FNV_BASIS;
  for (let i = 0; i < name.length; i++) hash = extend(hash, name.charCodeAt(i));
  return hash;
}

const BEYOND_ASCII = /[\u0080-\uffff]/;

/** By way of upper case, so that "ß" meets "SS". */
export const fold = (text: string): string =>
  (BEYOND_ASCII.test(text) ? text.normalize("NFKC").toUpperCase() : text).toLowerCase();

/**
 * Where a script has no spaces, its "words" are overlapping runs of letters. A hash's last two bits say with how many
 * on each side its word overlaps.
 */
export const overlapOf = (hash: number): number => hash & 3;

/** Where the words of a text are put, from the start of each array. Arrays that are used again make no garbage. */
export interface Words {
  hashes: number[];
  /** Two to a word: its start and its end. Kept only for a caller that brings the array. */
  places?: number[];
}

/**
 * Finds the words of a folded text without cutting it up, and counts them. Numbers, and ids with a digit in them, are
 * left out.
 */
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
      if (letters++ < STEM_LETTERS) hash = extend(hash, code);
    }
    const code = at < text.length ? codeAt(text, at) : 32;
    const kind = kinds[code] || learnKind(code);
    let next = at + widthOf(code);
    if (kind === LETTER) {
      if (letters++ < STEM_LETTERS) hash = extend(hash, code);
    } else if (kind === DIGIT) hasDigit = true;
    else if (kind !== SILENT) {
      if (letters > 0 && !hasDigit) count = put(words, count, hash << 2, start, at);
      if (kind !== JOINER) {
        if (hasDigit && count > countAtSpace) count = takeBack(words, countAtSpace);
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

function put({ hashes, places }: Words, count: number, hash: number, start: number, end: number): number {
  hashes[count] = hash;
  if (places) {
    places[2 * count] = start;
    places[2 * count + 1] = end;
  }
  return count + 1;
}

function takeBack({ hashes, places }: Words, count: number): number {
  hashes.length = count;
  if (places) places.length = 2 * count;
  return count;
}

/** Reads a stretch of one script, across its punctuation and numbers. Every two or three letters in a row are a word. */
function readUnspaced(text: string, from: number, words: Words, count: number): [end: number, count: number] {
  const script = kindOf(codeAt(text, from));
  const letters: number[] = [];
  let end = from;
  for (let at = from; at < text.length;) {
    const code = codeAt(text, at);
    const kind = kindOf(code);
    if (kind === script) {
      letters.push(at);
      end = at + widthOf(code);
    } else if (kind === LETTER || kind >= IDEOGRAPH) break;
    at += widthOf(code);
  }
  const length = Math.min(script === IDEOGRAPH ? 2 : 3, letters.length);
  for (let first = 0; first + length <= letters.length; first++) {
    let hash = FNV_BASIS;
    for (let i = first; i < first + length; i++) hash = extend(hash, codeAt(text, letters[i]!));
    const last = letters[first + length - 1]!;
    count = put(words, count, (hash << 2) | (length - 1), letters[first]!, last + widthOf(codeAt(text, last)));
  }
  return [end, count];
}
