import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { traceId } from "../support/builders.ts";
import { cliWithTraffic } from "./support.ts";

const TENANTS = ["acme", "globex", "initech"];
const repeat = (length, make) => Array.from({ length }, (_, n) => make(n));
/** Version 2 is slower and dearer, and gets every one of acme's requests wrong. */
const TRAFFIC = repeat(120, (n) => ({
  tenant: TENANTS[n % 3],
  ...(n >= 60 && { version: "2", model: "large-2026-01-01", ms: 3000, good: n % 3 !== 0 }),
}));
const PRICES = { small: { input: 1, output: 10 }, large: { input: 5, output: 50 } };

test("a summary has slices, latency, tokens and cost, the same from a file as from Log Analytics", async () => {
  const { spotcheck, traces, readItems } = await cliWithTraffic(TRAFFIC, { prices: PRICES });
  const [fromFile] = (await spotcheck("run", "--traces", traces, "--json")).json;
  const [live] = (await spotcheck("run", "--json")).json;
  expect(live.dimensions).toEqual(fromFile.dimensions);
  expect(live).toMatchObject({
    latencyMs: { p50: 1000, p95: 3000 },
    usage: { inputTokens: 1000, outputTokens: 100 },
    cost: { mean: 0.006, total: 0.72 },
  });
  expect(live.dimensions.tenant.acme).toMatchObject({
    traffic: 40,
    checks: { right: { passed: 20, failed: 20 } },
    evaluators: { intent_resolution: { successRate: { estimate: 0.5 } } },
  });
  expect(Object.keys(live.dimensions.model)).toEqual(["large-2026-01-01", "small"]);
  expect((await readItems(live))[0].dimensions).toEqual({ version: "1", model: "small", tenant: "acme" });
}, 90_000);

test("explain puts the worst slice first, and narrows to a slice", async () => {
  const { spotcheck, traces } = await cliWithTraffic(TRAFFIC);
  await spotcheck("run", "--traces", traces);
  const [{ slices }] = (await spotcheck("explain", "--json")).json;
  expect(slices[0]).toMatchObject({
    evaluator: "intent_resolution",
    dimension: "tenant",
    value: "acme",
    inside: { estimate: 0.5, traffic: 40 },
    outside: { estimate: 1, traffic: 80 },
    shareOfFailures: 1,
  });
  expect(slices[1]).toMatchObject({ evaluator: "right", check: true, value: "acme" });
  expect((await spotcheck("explain")).stdout).toMatch(/tenant=acme +│ intent_resolution +│ 50% \(/);

  const within = async (where) => (await spotcheck("explain", "--json", "--where", where)).json[0];
  expect((await within("tenant=acme")).slices[0]).toMatchObject({
    dimension: "version",
    value: "2",
    inside: { estimate: 0 },
  });
  expect((await within("tenant=globex")).slices).toEqual([]);
  expect((await within("tenant=hooli")).notes).toEqual(["No traffic has tenant=hooli."]);
  expect(await spotcheck("explain", "--where", "tenat=acme")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("Did you mean tenant?"),
  });
  expect(await spotcheck("explain", "--where", "tenant")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("NAME=VALUE"),
  });
}, 30_000);

test("explain leads with the issues, also of a slice", async () => {
  const { spotcheck, traces } = await cliWithTraffic(repeat(30, (n) => ({ tenant: TENANTS[n % 2], good: n >= 12 })));
  await spotcheck("run", "--traces", traces);
  expect((await spotcheck("explain")).stdout).toMatch(/Gives up +│ 40% .*│ 12 /);
  const [narrowed] = (await spotcheck("explain", "--json", "--where", "tenant=acme")).json;
  const figures = { picks: 6, share: { estimate: expect.closeTo(0.4) } };
  expect(narrowed.issues).toMatchObject(
    ["Fails the check `right`", "Gives up"].map((title) => ({ title, ...figures })),
  );
}, 30_000);

test("a tenant whose requests crash is named, though none of them was judged", async () => {
  const { spotcheck, traces } = await cliWithTraffic(
    repeat(60, (n) => ({ tenant: TENANTS[n % 3], crash: n % 3 === 1 })),
  );
  await spotcheck("run", "--traces", traces);
  const [{ slices }] = (await spotcheck("explain", "--json")).json;
  expect(slices).toMatchObject([{ value: "globex", inside: { estimate: 0 }, outside: { estimate: 1 } }]);
}, 30_000);

test("duplicates from several tenants are judged once, and count for each", async () => {
  const same = repeat(40, (n) => ({ tenant: n < 10 ? "acme" : "globex", ask: "Hello?", good: false }));
  const { spotcheck, traces } = await cliWithTraffic([...same, ...repeat(10, () => ({ tenant: "acme" }))]);
  const [{ funnel, dimensions }] = (await spotcheck("run", "--traces", traces, "--json")).json;
  expect(funnel.distinct).toBe(11);
  const rates = Object.values(dimensions.tenant).map(
    ({ evaluators }) => evaluators.intent_resolution.successRate.estimate,
  );
  expect(rates).toEqual([0, 0.5]);
}, 30_000);

test("with redact, personal values are stored as hashes, stay apart, and can still be asked for", async () => {
  const users = ["ann@example.com", "bob@example.com", "acme"];
  const traffic = repeat(9, (n) => ({ tenant: users[n % 3], version: "v@example.com" }));
  const { spotcheck, traces, out } = await cliWithTraffic(traffic, { redact: true });
  const [{ dimensions }] = (await spotcheck("run", "--traces", traces, "--json")).json;
  const hash = expect.stringMatching(/^hmac-/);
  expect(Object.keys(dimensions.tenant)).toEqual(["acme", hash, hash]);
  expect(Object.keys(dimensions.version)).toEqual(["v@example.com"]);
  for (const { evaluators } of Object.values(dimensions.tenant))
    expect(evaluators.intent_resolution.successRate.traffic).toBe(3);
  const files = readdirSync(out, { recursive: true }).filter((name) => /\.(jsonl?|html)$/.test(name));
  expect(files.filter((name) => readFileSync(join(out, name), "utf8").includes("ann@"))).toEqual([]);
  expect((await spotcheck("explain", "--json", "--where", "tenant=ann@example.com")).json[0].notes).toEqual([]);
}, 30_000);

test("a dimension that no trace has, and a model with no price, are noted", async () => {
  const { spotcheck, traces } = await cliWithTraffic([{}, { model: "other" }], { prices: PRICES });
  const [{ notes, cost }] = (await spotcheck("sample", "--traces", traces, "--json")).json;
  expect(notes).toEqual([
    expect.stringContaining("app.tenant"),
    expect.stringContaining("50% of the traffic has no cost"),
  ]);
  expect(cost).toEqual({ mean: 0.002, total: 0.002, traffic: 1 });
});

test("compare, gate and export narrow to a slice, and compare has latency, tokens and cost", async () => {
  const { spotcheck, traces } = await cliWithTraffic(TRAFFIC, { prices: PRICES });
  expect((await spotcheck("run", "--traces", traces)).stdout).toContain("latency p95 3,000 ms");
  const compare = async (...flags) =>
    (await spotcheck("compare", "support:1", "support:2", "--json", ...flags)).json[0];
  expect(await compare("--where", "tenant=acme")).toMatchObject({
    evaluators: [{ verdict: "worse", b: { successRate: { estimate: 0, traffic: 20 } } }],
    checks: expect.arrayContaining([expect.objectContaining({ evaluator: "right", verdict: "worse" })]),
    performance: { a: { latencyMs: { p95: 1000 }, cost: { mean: 0.002 } }, b: { cost: { mean: 0.01, total: 0.2 } } },
  });
  const others = await compare("--where", "tenant=globex", "--where", "tenant=initech");
  expect(others.evaluators[0].b.successRate).toMatchObject({ estimate: 1, traffic: 40 });
  expect((await spotcheck("compare", "support:1", "support:2")).stdout).toMatch(/latency p50 .* 3,000 ms +│ \+200%/);

  const gate = async (...where) =>
    (await spotcheck("gate", "--floor", "0.8", ...where.flatMap((one) => ["--where", one]))).code;
  expect([await gate(), await gate("tenant=acme"), await gate("tenant=globex")]).toEqual([0, 1, 0]);
  expect([await gate("tenant=acme", "model=small"), await gate("tenant=hooli"), await gate("tenat=acme")]).toEqual([
    0, 1, 2,
  ]);
  expect((await spotcheck("gate", "--where", "tenant=hooli")).stdout).toMatch(
    /Only this slice counts: `tenant=hooli`.*None of its traffic has tenant=hooli/s,
  );

  expect((await spotcheck("export", "--where", "tenant=acme", "--where", "version=2")).lines).toHaveLength(20);
  expect((await spotcheck("export", "--traces", traces, "--where", "tenant=acme")).lines).toHaveLength(40);
}, 30_000);

test("explain lists the failures of listed ids, which have no rate", async () => {
  const { spotcheck, file } = await cliWithTraffic(repeat(3, (n) => ({ tenant: "acme", good: n > 0 })));
  await spotcheck("run", "--trace-ids", file("ids.txt", [1, 2, 3].map(traceId).join("\n")));
  const [{ remainder }] = (await spotcheck("explain", "--json")).json;
  expect(remainder).toMatchObject({ share: null, traceIds: expect.arrayContaining([traceId(1)]) });
}, 30_000);
