import { cpSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { otlpLines } from "../traces/spans.ts";
import { finishWork, HOUR, MINUTE, readJson, startDeployment } from "./deployment.ts";
import { READERS } from "./product.ts";
import { aTurn, SCENARIOS } from "./scenarios.ts";

const FIXTURES = "test/fixtures";

async function emptyDeployment() {
  const deployment = await startDeployment();
  onTestFinished(() => deployment.close());
  return deployment;
}

/** Where each key of a format 1 plan has gone: its runs into Foundry's checkpoint, and their verdicts beside them. */
function asMigrated(path, document) {
  if (!path.startsWith("state/plans/") || document.format !== 1) return document;
  const { runs, retried, heldUntil, notes, ...plan } = document;
  if (runs.length === 0) return { ...plan, notes, format: 2, grant: null };
  const moved = runs.map(({ chargedDay: _day, end, ...run }) => {
    const { judged: _judged, ...rest } = end ?? {};
    return end ? { ...run, end: rest } : run;
  });
  const returned = runs.flatMap(({ end }) => end?.judged ?? []);
  const keys = [
    ...new Set(runs.flatMap(({ batch, end }) => (end ? [...batch.rows, ...end.judged] : [])).map(({ key }) => key)),
  ];
  const judged = keys.map((key) => {
    const own = returned.filter((one) => one.key === key);
    return { key, ...own[0], verdicts: Object.assign({}, ...own.map(({ verdicts }) => verdicts)) };
  });
  const duplicates = notes.flatMap((note) => /twin of a run \((\w+)/.exec(note)?.[1] ?? []);
  return {
    ...plan,
    format: 2,
    notes: notes.filter((note) => !note.includes("twin")),
    grant: { traces: runs[0].traces, day: runs[0].chargedDay },
    checkpoints: { foundry: { judged, ...(heldUntil && { heldUntil }), state: { runs: moved, retried, duplicates } } },
  };
}

/** Format 2 of these has one list of measures, and a rollup's copies of what the runs hold are left to the runs. */
const REARRANGED = /^(rollups\/(days|history|adhoc)|state\/alerts)\//;
const NOT_KEPT = /^(format|failures|summary|checks(Passed|Failed|Skipped))$/;

const listValues = (value) =>
  value !== null && typeof value === "object"
    ? Object.entries(value).flatMap(([key, inner]) =>
        NOT_KEPT.test(key) || (value.summary && key !== "run") ? [] : listValues(inner),
      )
    : [value];

/** Puts each rearranged document in today's form, so that it can be compared with one that today's code wrote. */
async function rearrange(documents) {
  const entries = Object.entries(documents).map(async ([path, stored]) => {
    const read = REARRANGED.test(path) && READERS.find(([pattern]) => pattern.test(path))[1];
    return [path, read && stored ? JSON.parse(JSON.stringify(await Promise.all(stored.map(read)))) : stored];
  });
  return Object.fromEntries(await Promise.all(entries));
}

/** Today's intervals allow for a verdict that many copies share, and for traffic that is too long or errored. */
const hasWiderIntervals = (documents) =>
  /"(duplicates|truncated|too_large|errored)":[1-9]/.test(JSON.stringify(documents));

const withoutIntervals = (documents) =>
  JSON.parse(
    JSON.stringify(documents, (key, value) =>
      /^(low|high|effectiveSize|unscoredShare)$/.test(key) ? undefined : value,
    ),
  );

async function expectToReadWhole(documents) {
  expect(Object.keys(documents)).not.toEqual([]);
  for (const [path, stored] of Object.entries(documents)) {
    const [, read] = READERS.find(([pattern]) => pattern.test(path));
    for (const document of stored) {
      if (!REARRANGED.test(path)) expect(await read(document), path).toMatchObject(asMigrated(path, document));
      else expect(listValues(await read(document)), path).toEqual(expect.arrayContaining(listValues(document)));
    }
  }
}

/** Every key at every depth, as in `runs[].batch.sentAs`. */
function listKeys(value, prefix = "") {
  if (Array.isArray(value)) return value.flatMap((element) => listKeys(element, `${prefix}[]`));
  if (value === null || typeof value !== "object") return [];
  return Object.entries(value).flatMap(([key, inner]) => [`${prefix}.${key}`, ...listKeys(inner, `${prefix}.${key}`)]);
}

/** Releases name adhoc runs differently. */
const listStoredKeys = (documents) =>
  new Set(
    Object.entries(documents)
      .flatMap(([path, stored]) => [
        path,
        ...listKeys(
          stored.map((document) => asMigrated(path, document)),
          path,
        ),
      ])
      .map((key) => key.replace(/adhoc-[\da-f]{16}/, "adhoc")),
  );

describe.for(readdirSync(join(FIXTURES, "format-1-states")))("format-1-states, %s", (scenario) => {
  const folder = join(FIXTURES, "format-1-states", scenario);

  async function restored() {
    const deployment = await emptyDeployment();
    deployment.restore(folder);
    return deployment;
  }

  test("is read with every key and value", async () => {
    await expectToReadWhole((await restored()).documents());
  });

  test("is finished as its own release finished it, with no run paid for twice", async () => {
    const deployment = await restored();
    const paidBefore = deployment.foundry.runs.map(({ name }) => name);
    const finished = await finishWork(deployment);

    const names = [...new Set(paidBefore), ...finished.runs.slice(paidBefore.length).map(({ name }) => name)];
    expect(names).toEqual([...new Set(names)]);
    expect(Object.keys(deployment.documents()).filter((path) => /^(state\/plans|queues)\//.test(path))).toEqual([]);
    const expected = readJson(join(folder, "finished.json"));
    const documents = await rearrange(expected.documents);
    expect(finished).toMatchObject({
      ...expected,
      documents: hasWiderIntervals(documents) ? withoutIntervals(documents) : documents,
    });
    const listRuns = ({ documents }) => Object.keys(documents).filter((path) => path.endsWith("/summary.json"));
    expect(listRuns(finished)).toEqual(listRuns(expected));
  });

  test("has no path or key that today's code would not write", async () => {
    const today = await emptyDeployment();
    await SCENARIOS[scenario](today);
    const written = listStoredKeys(today.documents());
    const saved = await restored();
    // A retry now takes its conversations from the run's items, which do not hold the agent's id.
    const isRetired = (key) =>
      scenario === "backfill-that-replaces-a-failed-run" && key.endsWith("interactions[].agentId");
    const keys = [...listStoredKeys(await rearrange(saved.documents()))];
    expect(keys.filter((key) => !written.has(key) && !isRetired(key))).toEqual([]);
  });
});

describe("format-1, a morning's results with one run open", () => {
  const START = Date.parse("2026-12-01T08:00:00Z");

  async function restored() {
    const deployment = await emptyDeployment();
    cpSync(join(FIXTURES, "format-1"), deployment.out, { recursive: true, filter: (path) => !/messages/.test(path) });
    const queues = Object.entries(readJson(join(FIXTURES, "format-1/messages.json")));
    return Object.assign(deployment, {
      now: START + 4 * HOUR + 16 * MINUTE,
      agent: { name: "support", maxTraces: 6, floor: 0.99, evaluators: ["intent_resolution"] },
      messages: queues.flatMap(([queue, bodies]) => bodies.map((body) => ({ queue, body }))),
    });
  }

  const findDocuments = (deployment, pattern) =>
    Object.entries(deployment.documents()).flatMap(([path, stored]) => (pattern.test(path) ? stored : []));

  test("is read with every key and value", async () => {
    await expectToReadWhole((await restored()).documents());
  });

  test.for([
    ["report", 0, /index.html/],
    ["gate", 1, /floor/],
    ["export", 0, /A question on my/],
  ])("is read by %s", async ([command, code, expected]) => {
    const deployment = await restored();
    deployment.agent = undefined;
    expect(await deployment.run(command)).toEqual({ code, output: expect.stringMatching(expected) });
  });

  test("is carried on from its messages and state, with no gap and no run paid for again", async () => {
    const deployment = await restored();
    const { foundry } = deployment;
    const turns = [1, 2, 3, 4, 5].map((n) => aTurn(n, { at: START + (n - 1) * HOUR }));
    deployment.addFile("traces.jsonl", otlpLines(turns));
    // This fixture was saved without Foundry's side, so the open run is put back from its plan.
    const [{ name, started, batch }] = findDocuments(deployment, /^state\/plans\//)[0].runs;
    const criterion = { type: "azure_ai_evaluator", name: "intent_resolution" };
    const source = { type: "azure_ai_traces", trace_ids: batch.rows.map(({ key }) => key) };
    foundry.options.traces = undefined;
    foundry.evals.push({ id: started.evalId, data_source_config: {}, testing_criteria: [criterion] });
    const run = { id: started.runId, eval_id: started.evalId, name, data_source: source, madeAt: started.at };
    foundry.runs.push({ ...run, status: "queued", items: [], polls: 0 });

    await deployment.deliverAll();
    expect(findDocuments(deployment, /summary\.json$/)).toHaveLength(5);
    deployment.now += HOUR;
    await deployment.tick();
    await deployment.deliverAll();

    const scheduled = findDocuments(deployment, /summary\.json$/).filter(({ kind }) => kind !== "adhoc");
    const starts = scheduled.map(({ window, status }) => [Date.parse(window.from), status]);
    expect(starts.sort((a, b) => a[0] - b[0])).toEqual(
      [0, 1, 2, 3, 4].map((hour) => [START + hour * HOUR, "completed"]),
    );
    expect(foundry.runs).toHaveLength(3);
  });
});
