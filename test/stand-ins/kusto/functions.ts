import { createHash } from "node:crypto";
import { compare, toDatetime, toNumber, parseJson, toText } from "./values.ts";

const isEmpty = (value) => value === null || value === "";
const toInteger = ([value]) => (toNumber(value) === null ? null : Math.trunc(toNumber(value)));
const choose = ([condition, yes, no]) => (condition ? yes : no);

/** Each takes the arguments' values, their types and the query's clock. */
export const SCALAR_FUNCTIONS = {
  ago: ([span], _types, now) => now - span,
  now: ([offset = 0], _types, now) => now + offset,
  bin: ([value, size]) => (value === null ? null : Math.floor(value / size) * size),
  coalesce: (values) => values.find((value) => !isEmpty(value)) ?? values.at(-1),
  iff: choose,
  iif: choose,
  case: (values) => {
    const met = values.findIndex((value, i) => i % 2 === 0 && i < values.length - 1 && value);
    return met < 0 ? values.at(-1) : values[met + 1];
  },
  not: ([value]) => (value === null ? null : !value),
  isempty: ([value]) => isEmpty(value),
  isnotempty: ([value]) => !isEmpty(value),
  isnull: ([value]) => value === null,
  isnotnull: ([value]) => value !== null,
  hash_sha256: ([value], [type]) => createHash("sha256").update(toText(value, type)).digest("hex"),
  parse_json: ([value]) => parseJson(value),
  todynamic: ([value]) => parseJson(value),
  tostring: ([value], [type]) => toText(value, type),
  todatetime: ([value]) => toDatetime(value),
  todouble: ([value]) => toNumber(value),
  toreal: ([value]) => toNumber(value),
  toint: toInteger,
  tolong: toInteger,
  tolower: ([value], [type]) => toText(value, type).toLowerCase(),
  strcat: (values, types) => values.map((value, i) => toText(value, types[i])).join(""),
  strcmp: ([a, b]) => compare(a, b),
  strlen: ([value], [type]) => toText(value, type).length,
  extract: ([pattern, group, text]) => new RegExp(pattern).exec(text)?.[group] ?? "",
  indexof: ([text, part]) => text.indexOf(part),
  substring: ([value, start, length = Infinity], [type]) => toText(value, type).slice(start, start + length),
};

const present = (values) => values.filter((value) => value !== null);
const sum = (values) => present(values).reduce((total, value) => total + value, 0);
const extreme = (sign) => (values) =>
  present(values).reduce((best, value) => (best === null || sign * compare(value, best) > 0 ? value : best), null);

/** Each takes its argument's value in every row of the group. */
export const AGGREGATES = {
  count: (values) => values.length,
  countif: (values) => values.filter(Boolean).length,
  dcount: (values) => new Set(present(values)).size,
  sum,
  avg: (values) => sum(values) / present(values).length,
  min: extreme(-1),
  max: extreme(1),
  take_any: (values) => values.find((value) => !isEmpty(value)) ?? values[0] ?? null,
  make_set: (values) => [...new Set(present(values))],
};

const isTermCharacter = (character = "") => /[\p{L}\p{N}]/u.test(character);

/** A whole term: no letter or digit may touch it. */
function has(text, term) {
  for (let at = text.indexOf(term); at >= 0 && term; at = text.indexOf(term, at + 1)) {
    const joinedBefore = isTermCharacter(term[0]) && isTermCharacter(text[at - 1]);
    const joinedAfter = isTermCharacter(term.at(-1)) && isTermCharacter(text[at + term.length]);
    if (!joinedBefore && !joinedAfter) return true;
  }
  return term === "";
}

const cased = (test) => (a, b) => test(toText(a), toText(b));
const caseless = (test) => (a, b) => test(toText(a).toLowerCase(), toText(b).toLowerCase());
const unlessNull = (operate) => (a, b) => (a === null || b === null ? null : operate(a, b));

const TEXT_TESTS = {
  Has: has,
  Contains: (a, b) => a.includes(b),
  StartsWith: (a, b) => a.startsWith(b),
  EndsWith: (a, b) => a.endsWith(b),
};

/** The operators are keyed by the kind of their syntax node. */
export const BINARY_OPERATORS = {
  EqualExpression: (a, b) => (a === null && b === null ? null : a === b),
  NotEqualExpression: (a, b) => (a === null && b === null ? null : a !== b),
  EqualTildeExpression: caseless((a, b) => a === b),
  BangTildeExpression: caseless((a, b) => a !== b),
  LessThanExpression: unlessNull((a, b) => a < b),
  LessThanOrEqualExpression: unlessNull((a, b) => a <= b),
  GreaterThanExpression: unlessNull((a, b) => a > b),
  GreaterThanOrEqualExpression: unlessNull((a, b) => a >= b),
  AddExpression: unlessNull((a, b) => a + b),
  SubtractExpression: unlessNull((a, b) => a - b),
  MultiplyExpression: unlessNull((a, b) => a * b),
  DivideExpression: unlessNull((a, b) => a / b),
  ...Object.fromEntries(
    Object.entries(TEXT_TESTS).flatMap(([name, test]) => [
      [`${name}Expression`, caseless(test)],
      [`${name}CsExpression`, cased(test)],
      [`Not${name}Expression`, caseless((a, b) => !test(a, b))],
      [`Not${name}CsExpression`, cased((a, b) => !test(a, b))],
    ]),
  ),
};
