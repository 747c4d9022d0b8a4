import { describe, expect, test } from "vitest";
import { createChangeFinder } from "../../src/results/changes/find.ts";
import { digestInstructions, digestTools } from "../../src/traces/template.ts";
import { isoTime, MINUTE } from "../../src/util/time.ts";
import { TEN } from "../traces/logs/support.ts";
import { cliWithTraffic } from "./support.ts";

const repeat = (length, make) => Array.from({ length }, (_, n) => make(n));
const toMessages = (text): any => [{ role: "system", parts: [{ type: "text", text }] }];
/** The same choices on every run, in no order that a test could mistake for a change. */
const choose = (list, n, salt = 0) =>
  list[Math.floor((Math.abs(Math.sin(n * 12.9898 + salt) * 43758.5453) % 1) * list.length)];

const NAMES = ["Ada Quill", "Bo", "Mary-Jo O'Hara", "Ines de Sousa", "Émile Roux", "Tom McRae", "Li Na", "Sam Orr"];
const THINGS = ["kettles", "lamps", "chairs", "rugs", "mugs", "desks", "fans", "clocks", "vases", "beds"];
const FACTS = ["ship in a crate", "need no assembly", "are made to order", "cannot be engraved", "come in grey"];
const passage = (n, salt = 1) => `Our ${choose(THINGS, n, salt)} ${choose(FACTS, n, salt + 9)}.`;
const day = (n) => new Date(TEN + n * 500 * MINUTE);
const longDate = (n) => day(n).toLocaleDateString("en-US", { dateStyle: "full", timeZone: "UTC" });

/** Each is a way to fill in a prompt that one prompt alone gives away. */
const MARKED = {
  "a time": (n) => `It is now ${day(n).toISOString()}.`,
  "a date in words": (n) => `Today is ${longDate(n)}, at ${(n % 12) + 1}:05 ${n % 2 ? "PM" : "AM"}.`,
  "a name": (n) => `You are talking to ${choose(NAMES, n)}, who has ${n % 4} orders.`,
  "a field": (n) => `Customer name: ${choose(NAMES, n).toLowerCase()}\nPlan: ${choose(["free", "gold"], n)}`,
  "ids and an address": (n) => `Reply to ${choose(THINGS, n)}@example.com about order #W${1000 + n}.`,
  "a tagged block": (n) => `<documents>\n${passage(n)}\n\n${passage(n, 2)}\n</documents>`,
  "a section": (n) => `## Retrieved context\n${repeat(1 + (n % 3), (i) => passage(n, i)).join("\n\n")}\n## Tone`,
  "a section that is the same for an hour": (n) => `Context: Ask about ${THINGS[Math.floor(n / 15) % 10]}.\n# Tone`,
};
const UNMARKED = {
  "bare passages": (n) => `${passage(n)}\n${passage(n, 2)}`,
  "a passage within a line": (n) => `Use what follows. ${passage(n)} Do not guess.`,
  "one of three passages": (n) => `Our ${choose(THINGS.slice(0, 3), n)} are on sale.`,
  "a passage that most requests get": (n) => (choose([1, 1, 1, 0], n) ? "Returns are free." : passage(n)),
};
const prompt = (filled, rule = "Check the order before a refund.") => `You help a shop.\n${filled}\n${rule}`;

function listChanges(fields: any[]) {
  const finder = createChangeFinder();
  const picks = fields.map(({ system, ...rest }, n) => {
    const startedAt = isoTime(TEN + n * MINUTE);
    return finder.add({ traceId: `${n}`, startedAt, messages: system && toMessages(system), ...rest });
  });
  const summary = { purpose: "monitoring", window: { from: isoTime(TEN) } };
  const changes = finder.list([{ summary, picks, holds: [] }] as any);
  return changes.map(({ at, ...change }) => ({ n: (Date.parse(at) - TEN) / MINUTE, ...change }));
}
const listEdits = (length, write) => listChanges(repeat(length, (n) => ({ system: write(n) })));

describe("the digest of instructions", () => {
  test.each(Object.entries(MARKED))("ignores %s, and not an edit", (_, fill) => {
    const digests = new Set(repeat(120, (n) => digestInstructions(toMessages(prompt(fill(n))), {})));
    expect(digests.size).toBe(1);
    expect(digests).not.toContain(digestInstructions(toMessages(prompt(fill(0), "Always refund.")), {}));
  });

  test("ignores the passages that the trace says were retrieved", () => {
    const digestOf = (text) => digestInstructions(toMessages(prompt(text)), { context: [`${text}\n(Source: faq)`] });
    expect(digestOf("Our kettles ship in a crate.")).toBe(digestOf("Our lamps need no assembly."));
  });

  test("is of tools in any order", () => {
    const [find, pay] = [{ name: "find1", description: "Finds it." }, { name: "pay" }];
    expect(digestTools([find, pay])).toBe(digestTools([pay, find]));
    expect(digestTools([find, pay])).not.toBe(digestTools([{ ...find, name: "find2" }, pay]));
    expect(digestTools([find, pay])).not.toBe(digestTools([{ ...find, description: "Loses it." }, pay]));
  });
});

describe("changes", () => {
  test.each(Object.entries({ ...MARKED, ...UNMARKED }))("%s makes none, and hides none", (_, fill) => {
    expect(listEdits(150, (n) => prompt(fill(n)))).toEqual([]);
    expect(listEdits(150, (n) => prompt(fill(n), n < 100 ? undefined : "Always refund."))).toEqual([
      { n: 100, what: "instructions", added: ["Always refund."], removed: ["Check the order before a refund."] },
    ]);
  });

  test("an edited line is shown without what was filled into it", () => {
    expect(listEdits(40, (n) => `Greet ${choose(NAMES, n)} ${n < 20 ? "warmly" : "in 5 words"}.`)).toMatchObject([
      { added: ["Greet … in 5 words."], removed: ["Greet … warmly."] },
    ]);
  });

  test("an edit of only a number or a name counts", () => {
    expect(listEdits(40, (n) => `Refund up to $${n < 20 ? 50 : 500}.`)).toMatchObject([
      { n: 20, added: ["Refund up to $500."], removed: ["Refund up to $50."] },
    ]);
  });

  test("a removal, and its rollback, are two changes", () => {
    expect(listEdits(60, (n) => prompt("", n >= 20 && n < 40 ? "" : "Be kind."))).toMatchObject([
      { n: 20, added: [], removed: ["Be kind."] },
      { n: 40, added: ["Be kind."], removed: [] },
    ]);
  });

  test("a gradual rollout is one change, at its start", () => {
    const isNew = (n) => n >= 120 || (n >= 60 && n % 4 === 0);
    const fields = repeat(160, (n) => ({
      system: prompt("", isNew(n) ? "Rush." : "Wait."),
      version: isNew(n) ? "2" : "1",
    }));
    expect(listChanges(fields)).toEqual([
      { n: 60, what: "version", added: ["2"], removed: ["1"] },
      { n: 60, what: "instructions", added: ["Rush."], removed: ["Wait."] },
    ]);
  });

  test("models that share the traffic, and one user's long conversation, make none", () => {
    const fields = repeat(60, (n) => ({
      dimensions: { model: choose(["small", "small", "large"], n) },
      conversationId: n < 30 ? "first" : "second",
      system: `The user likes ${n < 30 ? "tea" : "jazz"}.`,
    }));
    expect(listChanges(fields)).toEqual([]);
  });
});

const PERIOD = ["--from", isoTime(TEN - 240 * MINUTE), "--to", isoTime(TEN)];
const TOOLS = [{ type: "function", name: "find_order", description: "Finds an order." }];
/** In the third hour the instructions and the tools change, and the answers go wrong. */
const TRAFFIC = repeat(80, (n) => ({
  hour: Math.floor(n / 20) - 4,
  good: n < 40,
  system: prompt(MARKED["a name"](n), n < 40 ? undefined : "Always refund."),
  tools: n < 40 ? TOOLS : [...TOOLS, { type: "function", name: "refund", description: "Pays back." }],
}));

test("explain gives each change with its diff, and compare takes the periods around it", async () => {
  const { spotcheck, traces } = await cliWithTraffic(TRAFFIC);
  await spotcheck("backfill", "--traces", traces, ...PERIOD);
  const [{ changes, slices }] = (await spotcheck("explain", "--json")).json;
  const at = isoTime(TEN - 119 * MINUTE + 40);
  expect(changes).toEqual([
    { at, what: "instructions", added: ["Always refund."], removed: ["Check the order before a refund."] },
    { at, what: "tools", added: ["refund: Pays back."], removed: [] },
  ]);
  expect(slices.map(({ dimension }) => dimension)).toEqual(expect.arrayContaining(["instructions", "tools"]));
  expect((await spotcheck("explain")).stdout).toMatch(
    /instructions changed at .*\n {2}- Check.*\n {2}\+ Always refund/,
  );

  const hour = isoTime(TEN - 120 * MINUTE);
  const [comparison] = (await spotcheck("compare", `support@..${hour}`, `support@${hour}..`, "--json")).json;
  expect(comparison).toMatchObject({ a: `support@..${hour}`, b: `support@${hour}..` });
  expect(comparison.evaluators[0]).toMatchObject({ verdict: "worse", a: { runs: 2 }, b: { runs: 2 } });
  for (const [side, message] of [
    ["support", "overlap"],
    ["support@monday..", '"monday" in support@monday.. must be a date'],
    ["support@2026-02-01..2026-01-01", "must start before it ends"],
    ["support@2001-01-01..2001-02-01", "no stored results for support@2001-01-01..2001-02-01"],
  ]) {
    const { code, stderr } = await spotcheck("compare", side!, `support@${hour}..`);
    expect([code, stderr]).toEqual([2, expect.stringContaining(message!)]);
  }
}, 60_000);

test("with storeContent off, explain still says when they changed", async () => {
  const { spotcheck, traces } = await cliWithTraffic(TRAFFIC, { storeContent: false });
  await spotcheck("backfill", "--traces", traces, ...PERIOD);
  expect((await spotcheck("explain", "--json")).json[0].changes).toMatchObject([
    { what: "instructions", added: [], removed: [] },
    { what: "tools", added: [], removed: [] },
  ]);
}, 60_000);

test("a drop that is caught in its first window names the change in that window", async () => {
  const traffic = repeat(26 * 12, (n) => ({
    hour: Math.floor(n / 12) - 26,
    good: n < 300,
    system: prompt(MARKED["a time"](n), n < 300 ? undefined : "Always refund."),
  }));
  const { spotcheck, traces } = await cliWithTraffic(traffic);
  const period = ["--from", isoTime(TEN - 26 * 60 * MINUTE), "--to", isoTime(TEN)];
  const { alerts } = (await spotcheck("backfill", "--traces", traces, ...period, "--json")).json.at(-1);
  expect(alerts[0]).toMatchObject({
    kind: "regression",
    since: isoTime(TEN - 60 * MINUTE),
    cause: { dimension: "instructions", change: "new" },
    changes: [{ what: "instructions" }],
  });
  expect(JSON.stringify(alerts)).not.toContain("refund");
}, 90_000);
