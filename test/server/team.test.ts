// Several people use one deployed app.
import { expect, test } from "vitest";
import { createContext } from "../../src/commands/context.ts";
import { report } from "../../src/commands/report.ts";
import { createApp } from "../../src/server/app.ts";
import { guardSignIn, ROLES } from "../../src/server/guards.ts";
import { DAY, isoTime } from "../../src/util/time.ts";
import { openShop, titleOf, withBug } from "../issues/shop.ts";
import { counting } from "../report/crowd.ts";
import { memoryStores } from "../stand-ins/memory-store.ts";
import { aRun, someItems, START, storeRuns } from "../support/stored-runs.ts";
import { signedIn } from "./support.ts";

/** Gives a way to call the agent's routes as a named person. The routes are called in this process. */
function openApp(stores, now = Date.now) {
  const app = createApp(createContext({ env: {}, stores, now }), {
    guard: guardSignIn({ WEBSITE_AUTH_ENABLED: "true" }),
  });
  return async (name, path, body) => {
    const headers = { ...signedIn(name, ROLES.label), "content-type": "application/json" };
    const post = body && { method: "POST", body: JSON.stringify(body) };
    return (await app.request(`/api/agents/support/${path}`, { headers, ...post })).json();
  };
}

test("a second person is offered what the first has labelled, and both labels are kept and compared", async () => {
  const stores = memoryStores();
  await storeRuns(stores.results, [aRun()]);
  const ask = openApp(stores);
  const { picks } = await ask("ann", "review", { count: 4 });
  const labels = (label) => picks.slice(0, 3).map(({ traceId }) => ({ traceId, evaluator: "relevance", label }));
  await ask("ann", "labels", labels("pass"));
  const listOpen = async (name) =>
    (await ask(name, "review")).picks.map(({ isSecondOpinion = false }) => isSecondOpinion);
  expect([await listOpen("ann"), await listOpen("bo")]).toEqual([[false], [false, true, true, true]]);
  await ask("bo", "labels", labels("fail"));
  expect(await listOpen("bo")).toEqual([false]);
  expect((await ask("bo", `picks/${picks[0].traceId}/page`)).labels).toMatchObject([
    { author: "ann", label: "pass" },
    { author: "bo", label: "fail" },
  ]);
  expect((await ask("bo", "calibration"))[0].notes.join()).toMatch(/people/i);
});

test("an issue's picks and figures follow a merge at once, and its old link still works", async () => {
  const shop = await openShop();
  for (const dates of [2, 4]) await shop.live([...Array(dates).fill("date"), "day", "day"].map((bug) => withBug(bug)));
  const ask = openApp(shop, () => shop.clock.at);
  const { issues } = await ask("ann", "issues");
  const [date, day] = ["date", "day"].map((bug) => issues.find(({ title }) => title === titleOf(bug)).id);
  const read = async (id) => [
    (await ask("bo", `picks?where=issue=${id}`)).total,
    (await ask("bo", `issues/${id}`)).issue.share.estimate,
  ];
  expect(await read(date)).toEqual([6, expect.closeTo(0.3)]);
  expect(await ask("ann", `issues/${date}/rename`, { title: "" })).toEqual({
    error: expect.stringContaining("title is"),
  });
  await ask("ann", `issues/${date}/merge`, { other: day });
  for (const id of [date, day]) expect(await read(id)).toEqual([10, expect.closeTo(0.5)]);
  expect(await ask("ann", "review", { where: `issue=${date}` })).toEqual({ error: expect.stringContaining("blind") });
});

test("a week's first search reads that week alone, and the next reads no run", async () => {
  const stores = memoryStores();
  const runs = Array.from({ length: 20 }, (_, day) =>
    aRun({ hour: 24 * day, items: someItems(1, 1, { first: 10 * day }) }),
  );
  await storeRuns(stores.results, runs);
  await report(createContext({ env: {}, stores }));
  const { counted, seen } = counting(stores.results);
  const ask = openApp({ ...stores, results: counted });
  const week = `picks?from=${isoTime(START + 13 * DAY)}&to=${isoTime(START + 20 * DAY)}`;
  const takeRunsRead = () => seen.reads.splice(0).filter((key) => key.startsWith("runs/"));
  expect((await ask("ann", `${week}&q=order`)).total).toBe(14);
  expect(takeRunsRead()).toHaveLength(7 * 2);
  expect((await ask("bo", `${week}&q=way&outcome=failed`)).total).toBe(7);
  expect(takeRunsRead()).toEqual([]);
});
