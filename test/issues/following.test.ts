import { expect, onTestFinished, test } from "vitest";
import { sendJson, serve } from "../stand-ins/loopback.ts";
import { traceId } from "../support/builders.ts";
import { openShop, titleOf, withBug } from "./shop.ts";

const SIZE = 6;
const BAD = [withBug("refund"), withBug("refund"), withBug("refund")];

async function backfillHours(shop, hours, traces, size = SIZE) {
  for (let hour = 0; hour < hours; hour++) shop.addHour(traces, size);
  await shop.backfill();
}

const readState = async (shop) => (await shop.list()).issues[0].state;
const listNotices = (shop) => shop.notices().filter(({ kind }) => kind === "issue");

test("live windows carry on from backfilled ones, and each change of state is announced once", async () => {
  const shop = await openShop();
  await backfillHours(shop, 4, BAD);
  await backfillHours(shop, 18, []);
  expect(await readState(shop)).toBe("open");

  for (let hour = 0; hour < 4; hour++) await shop.live([], SIZE);
  expect(await readState(shop)).toBe("fixed");
  expect(listNotices(shop)).toMatchObject([{ event: "recovered", since: "2026-12-01T04:00:00.000Z" }]);
  expect(listNotices(shop)[0].message).toBe(
    `Issue i1 is fixed: "${titleOf("refund")}". Its share fell from 50% to about 0%.`,
  );

  await shop.live([withBug("refund")], SIZE);
  expect(await readState(shop)).toBe("fixed");
  for (let hour = 0; hour < 3; hour++) await shop.live(BAD, SIZE);
  expect(await readState(shop)).toBe("returned");
  expect(listNotices(shop).map(({ event }) => event)).toEqual(["recovered", "alert"]);
  expect((await shop.list({ to: "2026-12-02T02:00Z" })).issues[0].state).toBe("fixed");
});

test("a backfilled fix sends no notice", async () => {
  const shop = await openShop();
  await backfillHours(shop, 4, BAD);
  await backfillHours(shop, 20, []);
  await shop.live([], SIZE);
  expect([await readState(shop), listNotices(shop)]).toEqual(["fixed", []]);
});

test.each([
  ["no traffic", () => {}, [], 0],
  ["no verdicts", ({ chat }) => (chat.options.answer = () => ({ content: null, finish: "content_filter" })), [], SIZE],
  ["no grouping", (shop) => shop.configure({ issues: false }), [], SIZE],
  ["a model that is down", ({ chat }) => (chat.options.group = () => ({ status: 503, body: {} })), BAD, SIZE],
  ["a model that places nothing", ({ chat }) => (chat.options.group = () => []), BAD, SIZE],
  ["another evaluator", (shop) => shop.configure({ evaluators: ["coherence"] }), [], SIZE],
  ["an agent that only crashes", () => {}, BAD.map(() => ({ failed: true })), 3],
])("%s is no evidence of a fix", async (_, change, traces, size) => {
  const shop = await openShop();
  await backfillHours(shop, 4, BAD);
  change(shop);
  await backfillHours(shop, 24, traces, size);
  expect((await shop.list({ id: "i1" })).issues[0].state).toBe("open");
});

test("windows without failures are no evidence while those with failures go ungrouped", async () => {
  const shop = await openShop();
  await backfillHours(shop, 4, BAD);
  shop.chat.options.group = () => "No.";
  for (let hour = 0; hour < 30; hour++) await shop.live(hour % 6 === 0 ? BAD : [], SIZE);
  expect(await shop.list()).toMatchObject({ issues: [{ state: "open" }], remainder: { ungrouped: 15 } });
});

test.for(["", "and renamed "])("an erased %stitle leaves a notice that is still waiting", async (renamed) => {
  const shop = await openShop();
  const webhook = await serve((_request, response) => sendJson(response, 503, {}));
  onTestFinished(() => webhook.close());
  shop.env.SPOTCHECK_WEBHOOK_URL = webhook.url;
  await backfillHours(shop, 4, BAD);
  await backfillHours(shop, 19, []);
  await shop.live([], SIZE);
  const readNotices = () => shop.state.documents.get("alerts/support/live.json").text;
  expect(readNotices()).toContain(titleOf("refund"));
  await shop.spotcheck.erase({ user: ["someone else"] });
  expect(readNotices()).toContain(titleOf("refund"));
  if (renamed) await shop.spotcheck.renameIssue({ id: "i1", title: "Refunds" });
  await shop.spotcheck.erase({ traceId: [traceId(1)] });
  expect(readNotices()).not.toContain(titleOf("refund"));
});

test("the notice of a drop names the issues that grew, and not a steady one", async () => {
  const shop = await openShop({ maxTraces: 20 });
  const steady = [withBug("address")];
  await backfillHours(shop, 25, steady, 20);
  for (let hour = 0; hour < 3; hour++) await shop.live([...steady, ...BAD, ...BAD, ...BAD, ...BAD, ...BAD], 20);
  const [{ kind, message }] = shop.notices();
  expect(kind).toBe("regression");
  expect(message).toContain(`Issues that grew: i2 "${titleOf("refund")}", from 0% to 75%.`);
  expect(message).not.toContain("address");
});
