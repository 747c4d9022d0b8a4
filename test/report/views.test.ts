// The stored views: when their findings are renewed, and that they keep no text longer than the runs do.
import { cpSync, readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { renewFindings } from "../../src/pipeline/views.ts";
import { refreshReport } from "../../src/report/report.ts";
import { itemsKey, REPORT_KEY, viewRollups } from "../../src/results/repository.ts";
import { DAY, HOUR } from "../../src/util/time.ts";
import { MINUTE, startDeployment } from "../stored-formats/deployment.ts";
import { memoryStore, memoryStores } from "../stand-ins/memory-store.ts";
import { traceId } from "../support/builders.ts";
import { cliWithResults } from "../support/cli.ts";
import { readReport, anItem, aRun, FAILED, someItems, START, storeRuns } from "../support/stored-runs.ts";
import { findAll } from "./browser.ts";
import { counting } from "./crowd.ts";

const VIEW = viewRollups.key("support");
const runAt = (hour, rest) => aRun({ hour, items: someItems(2, 1, { first: 10 * hour }), ...rest });
const secretRun = (rest) =>
  aRun({
    items: [
      anItem({ n: 7, userText: "Zebra marmalade", results: { relevance: { ...FAILED, kind: "quince" } } }),
      ...someItems(1, 1),
    ],
    ...rest,
  });
const readAgent = async (results) => (await readReport(results, START)).agents[0];
async function listHolders(results, pattern) {
  const keys = await results.list("");
  const texts = await Promise.all(keys.map((key) => results.read(key)));
  return keys.filter((_, index) => pattern.test(texts[index].text));
}

test("figures follow each run, and findings are due after six hours of results, or with an alert", async () => {
  const stores = memoryStores();
  const { results } = stores;
  const renew = () => renewFindings({ ...stores, agents: [] }, ["support"], "due");
  await storeRuns(results, [runAt(0), runAt(47)]);
  expect((await refreshReport(results, START)).due).toEqual(["support"]);
  await renew();
  await refreshReport(results, START);

  await storeRuns(results, [runAt(52)]);
  const { counted, seen } = counting(results);
  await renewFindings({ ...stores, results: counted, agents: [] }, ["support"], "due");
  expect((await refreshReport(counted, START)).due).toEqual([]);
  const runsRead = () => seen.reads.filter((key) => key.startsWith("runs/") && !key.includes("T040000Z"));
  expect(runsRead()).toEqual([]);
  expect(await readAgent(results)).toMatchObject({
    past: { week: { tally: { runs: 3 } } },
    findings: { to: START + 48 * HOUR },
    examples: { failures: [{}, {}, { id: traceId(522) }] },
  });

  for (const run of [runAt(53), runAt(54, { alerts: [{ kind: "floor", message: "Low." }] })]) {
    await storeRuns(results, [run]);
    expect((await refreshReport(results, START)).due).toEqual(["support"]);
    await renew();
    expect(await readAgent(results)).toMatchObject({ findings: { to: Date.parse(run.summary.window.to) } });
    expect((await viewRollups.read(results, "support")).scheduled.history.wanted.recent).toEqual([]);
  }
});

test("on what the first release stored, a tick shows figures and examples, and leaves the findings to the queue", async () => {
  const deployment = await startDeployment();
  onTestFinished(() => deployment.close());
  for (const folder of ["latest", "rollups", "runs", "status"]) {
    cpSync(`test/fixtures/format-1/${folder}`, `${deployment.out}/${folder}`, { recursive: true });
  }
  const { results } = deployment.stores;
  deployment.agent = { name: "support", evaluators: ["intent_resolution"] };
  deployment.now = Date.parse("2026-12-01T12:00:00Z") + 16 * MINUTE;
  const readPage = async () =>
    JSON.parse(/id="report">(.*?)<\/script>/s.exec((await results.read(REPORT_KEY)).text)[1]).agents[0];

  await deployment.tick();
  const before = await readPage();
  expect(before.past.week.tally.measures[0].passRate.estimate).toBeLessThan(1);
  expect([before.findings, before.examples.failures[0].request]).toEqual([
    undefined,
    expect.stringContaining("A question"),
  ]);
  expect(deployment.messages).toContainEqual({ queue: "windows", body: expect.objectContaining({ findings: true }) });

  await deployment.deliverAll();
  await deployment.tick();
  const { findings, examples } = await readPage();
  expect(findings.issues[0].examples).toContain(examples.failures[0].id);
  expect(deployment.messages).toEqual([]);
});

test.for(["live", "adhoc"])("erase takes a subject's words out of the examples of a run that is %s", async (kind) => {
  const { results, spotcheck } = await cliWithResults([secretRun({ kind })]);
  const [page] = (await spotcheck("report")).lines;
  expect(readFileSync(page, "utf8")).toMatch(/zebra/i);
  const erase = async (...flags) => (await spotcheck("erase", "--trace-id", traceId(7), "--json", ...flags)).json[0];
  expect((await erase("--dry-run")).places).toContain(VIEW);
  expect((await erase()).problems).toEqual([]);
  expect(await listHolders(results, /zebra|quince/i)).toEqual([]);
  expect(readFileSync(page, "utf8")).toContain("Where is order");
});

test("a view that was begun before an erasure is not stored after it", async () => {
  const { results, spotcheck } = await cliWithResults([secretRun()]);
  async function write(key, ...rest) {
    await spotcheck("erase", "--trace-id", traceId(7));
    return results.write(key, ...rest);
  }
  await findAll({ ...results, write });
  expect(await listHolders(results, /zebra/i)).toEqual([]);
});

test("once retention has deleted a run, the next refresh drops its words, even from a view that was written later", async () => {
  const [old, young] = [secretRun(), runAt(30)];
  const results = await storeRuns(memoryStore(), [old, young]);
  await findAll(results);
  for (const key of await results.list("")) if (key.includes("2026-11-02")) await results.remove(key);
  expect(await results.version(itemsKey(old.summary))).toBeUndefined();
  await refreshReport(results, START + 90 * DAY);
  expect(await listHolders(results, /zebra/i)).toEqual([]);
  expect((await readAgent(results)).examples.failures).toHaveLength(1);
});

test("a view goes with its agent's rollups, and one that is damaged is made again", async () => {
  const results = await storeRuns(memoryStore(), [secretRun({ kind: "adhoc" })]);
  await results.write(VIEW, "{");
  await findAll(results);
  expect(await readReport(results, START)).toMatchObject({
    problems: [],
    adhoc: [{ findings: { issues: [{ id: "(none)" }] } }],
  });
  await results.remove("rollups/adhoc/support.json");
  await refreshReport(results, START);
  expect(await results.version(VIEW)).toBeUndefined();
});
