// Five made-up days of the shop's agent. At noon on the fourth, version 4 goes live and starts to invent parcel numbers.
import { shop } from "./scenes.mjs";
import { toOtlpLine } from "./spans.mjs";

export const DAYS = 5;
const HOUR = 3_600_000;
const RELEASE_HOUR = 3 * 24 + 12;
const TRACES_PER_HOUR = 16;

const asks = ["What is the parcel number for order A-#?", "Can I have a tracking number for A-#?"];
const lookUp = (result) => [["track_order", { order: "A-#" }, { status: "in transit", ...result }]];
const quotes = { calls: lookUp({ parcel: "PK#" }), answer: "Your parcel number is PK#." };
const waits = { calls: lookUp({}), answer: "The courier has not given order A-# a parcel number yet." };
const invents = { calls: lookUp({}), answer: "Your parcel number is PK7730-4415." };

const version = (id, withoutNumber) => ({
  ...shop,
  id,
  firstNumber: 10_000,
  numbers: 90_000,
  scenes: [...shop.scenes, [10, asks, quotes], [14, asks, withoutNumber]],
});
const [before, after] = [version("shop-support:3", waits), version("shop-support:4", invents)];

export const SETTINGS = {
  name: "shop-support",
  mode: "inline",
  lookbackHours: 6,
  settleMinutes: 0,
  maxTraces: 6,
  floor: {},
  checks: [{ name: "keeps_return_policy", on: "answer", notMatches: "(?i)returns at any time" }],
};

/** The traces of the days from `start`, as OTLP JSON lines. */
export function writeDays(start) {
  return Array.from({ length: DAYS * 24 * TRACES_PER_HOUR }, (_, n) => {
    const hour = Math.floor(n / TRACES_PER_HOUR);
    const from = start + hour * HOUR;
    return toOtlpLine(hour < RELEASE_HOUR ? before : after, n, { from, to: from + HOUR });
  }).join("");
}
