import { expect, onTestFinished, test } from "vitest";
import { HOUR, MINUTE } from "../../../src/util/time.ts";
import { WorkerGone } from "../../stand-ins/functions-host/worker-process.ts";
import { tap } from "../../stand-ins/tap.ts";
import { freshAccount } from "../../support/accounts.ts";
import { aCloud, aRequest, storedIn, tickAndDrain } from "./cloud.ts";

/** The account behind relays that await `onWrite` after each of the app's writes. */
async function tapped(account, onWrite) {
  const isWrite = { Blob: (method) => method !== "GET", Queue: (method) => method === "POST" };
  let connection = account;
  for (const kind of ["Blob", "Queue"]) {
    const [endpoint, origin] = new RegExp(`${kind}Endpoint=(http://[^/]+)`).exec(account);
    const relay = await tap(origin, ({ method }) => isWrite[kind](method) && onWrite());
    onTestFinished(() => relay.close());
    connection = connection.replace(endpoint, `${kind}Endpoint=${relay.url}`);
  }
  return connection;
}

test("SIGKILL after any write or call: the next worker finishes the window, once", { timeout: 900_000 }, async () => {
  const cloud = await aCloud();
  let killAt = 0;
  for (let killed = true; killed;) {
    const account = await freshAccount();
    const runsBefore = cloud.foundry.runs.length;
    let steps = 0;
    killAt++;
    const step = async () => {
      if (++steps === killAt) await doomed.kill();
    };
    const doomed = await cloud.startApp({ AzureWebJobsStorage: await tapped(account, step) });
    cloud.foundry.options.after = step;
    killed = await tickAndDrain(doomed).then(
      () => false,
      (error) => error instanceof WorkerGone || Promise.reject(error),
    );

    const next = await cloud.startApp({ AzureWebJobsStorage: account });
    await tickAndDrain(next);
    await Promise.all([doomed.close(), next.close()]);
    const stored = storedIn(account);
    const summaries = await stored.summaries();
    const where = `killed after step ${killAt}`;
    expect(summaries, where).toMatchObject([
      { status: "completed", evaluators: { intent_resolution: { passed: 12 } } },
    ]);
    expect(await stored.readItems(summaries[0]), where).toHaveLength(12);
    expect(JSON.parse((await stored.results.read("latest/support.json")).text), where).toEqual(summaries[0]);
    expect(cloud.foundry.runs.length - runsBefore, where).toBe(1);
  }
  expect(killAt).toBeGreaterThan(20);
});

test("two workers that race through a backlog pay for each window once", async () => {
  const cloud = await aCloud({ traces: 0, defaults: { maxTraces: 4 } });
  const hours = [0, 1, 2, 3, 4];
  for (const hour of hours) {
    const start = cloud.window.from + hour * HOUR + MINUTE;
    cloud.logs.addSpans([1, 2, 3, 4, 5, 6].map((n) => aRequest(10 * hour + n, start)));
  }
  const hosts = await Promise.all([cloud.startApp(), cloud.startApp()]);
  await Promise.all(hosts.map(tickAndDrain));
  for (const host of hosts) host.advanceClock(4 * HOUR);
  await Promise.all(hosts.map(tickAndDrain));

  const summaries = await cloud.summaries();
  expect(summaries.map(({ window }) => Date.parse(window.from))).toEqual(
    hours.map((n) => cloud.window.from + n * HOUR),
  );
  for (const summary of summaries) expect(summary).toMatchObject({ status: "completed", funnel: { found: 6 } });
  const paidFor = cloud.foundry.runs.flatMap((run) => run.data_source.trace_ids);
  expect([cloud.foundry.runs.length, paidFor.length, new Set(paidFor).size]).toEqual([5, 20, 20]);
});
