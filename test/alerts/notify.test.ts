import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { linkToIncident } from "../../src/alerts/link.ts";
import { createWebhook, routeWebhooks } from "../../src/alerts/notify.ts";
import { groupAlerts } from "../../src/alerts/together.ts";
import { parseSettings } from "../../src/config/settings.ts";
import { isoTime, MINUTE } from "../../src/util/time.ts";
import { serve } from "../stand-ins/loopback.ts";
import { BAD, GOOD, hours, monitoredAgent, timeOf } from "./windows.ts";

async function breached(settings = {}) {
  const agent = monitoredAgent({ floor: 0.85, ...settings });
  await agent.raise(0, BAD);
  return agent;
}

async function hook(answer) {
  const bodies = [];
  const server = await serve(async (request, response) => {
    bodies.push(JSON.parse(await text(request)));
    answer(response);
  });
  onTestFinished(() => server.close());
  return { url: `${server.url}/hooks/s3cret`, bodies };
}

test("an incident is logged once without a webhook", async () => {
  const { notify, logged } = await breached();
  await notify({ webhook: undefined });
  await notify({ webhook: undefined });
  expect(logged).toMatchObject([
    { level: "warn", event: "alert", agent: "support", kind: "floor", evaluator: "intent" },
  ]);
});

test("an agent without state costs no write", async () => {
  const { notify, state } = monitoredAgent();
  await notify();
  expect(state.documents.size).toBe(0);
});

test("callers at the same time announce an incident once", async () => {
  const { notify, logged, posted } = await breached();
  await Promise.all([notify(), notify(), notify()]);
  expect([logged.length, posted.length]).toEqual([1, 1]);
});

test("a webhook that is down loses nothing, holds up no log line, and its URL is not logged", async () => {
  const { notify, raise, logged, listNotices } = await breached();
  const webhook = () => Promise.reject(new Error("https://hooks.example/s3cret is down"));
  await notify({ webhook });
  for (const hour of hours(1, 23)) await raise(hour, GOOD);
  await notify({ webhook });
  await notify();
  expect(listNotices()).toEqual(["floor opened", "floor recovered"]);
  expect(logged.map(({ event }) => event)).toEqual(["alert", "problem", "recovered", "problem"]);
  expect(JSON.stringify(logged)).not.toContain("s3cret");
});

test("a sender that dies mid-post is taken over a few minutes later", async () => {
  const { notify, posted, logged } = await breached();
  await new Promise((reached) => void notify({ webhook: () => new Promise(() => reached(undefined)) }));
  await notify({ now: MINUTE });
  expect(posted).toEqual([]);
  await notify({ now: 15 * MINUTE });
  expect([logged.length, posted.length]).toEqual([1, 1]);
});

test("the webhook gets a text for chat tools, in which a name is no link or mention", async () => {
  const name = "<!channel> @all [x](y)";
  const { url, bodies } = await hook((response) => response.end());
  await (await breached({ name })).notify({ webhook: createWebhook(url) });
  expect(bodies).toMatchObject([
    { format: 1, event: "alert", agent: name, kind: "floor", incident: expect.any(String) },
  ]);
  expect(bodies[0].text).toContain("under its floor of 85%");
  expect(bodies[0].text).not.toMatch(/<|@all|\]\(/);
});

test.each([
  ["answered HTTP 500", (response) => response.writeHead(500).end()],
  ["answered HTTP 307", (response) => response.writeHead(307, { location: "/elsewhere" }).end()],
  ["did not answer in time", () => {}],
  ["could not be reached", (response) => response.destroy()],
])("a webhook that %s is tried again", async (cause, answer) => {
  const { url } = await hook(answer);
  const { notify, logged, posted } = await breached();
  await notify({ webhook: createWebhook(url, cause.includes("time") ? 50 : undefined) });
  expect(logged[1].message).toBe(`The webhook ${cause}. The notice is kept for the next try.`);
  await notify();
  expect(posted).toHaveLength(1);
});

const readPlace = (url) => Object.fromEntries(new URLSearchParams(new URL(url).hash.slice(1)));

test("a notice links to its own period and failures", async () => {
  const name = "R&D @all";
  const { url, bodies } = await hook((response) => response.end());
  const { notify, raise, logged } = await breached({ name });
  for (const hour of hours(1, 23)) await raise(hour, GOOD);
  await notify({ webhook: createWebhook(url), webUrl: "https://spotcheck.example" });
  const place = { agent: name, evaluator: "intent", from: isoTime(timeOf(0)), section: "examples" };
  expect(bodies.map((one) => readPlace(one.url))).toEqual([place, { ...place, to: expect.stringMatching(/:00:00/) }]);
  expect(bodies[0].text.split(" ").at(-1)).toBe(bodies[0].url);
  expect(logged[0].url).toBe(bodies[0].url);
});

test("a link leads to the blamed slice, or to the issue", () => {
  const link = (alert) => readPlace(linkToIncident("https://spotcheck.example/", "support", alert));
  expect(link({ kind: "regression", cause: { dimension: "tenant", value: "a#b" } })).toMatchObject({
    dimension: "tenant",
    value: "a#b",
  });
  expect(link({ kind: "issue", issue: "i3", since: isoTime(1) })).toEqual({ agent: "support", issue: "i3" });
});

test("an agent's notices go only to the webhook that it names, and wait while that has no URL", async () => {
  const [shared, own] = [await hook((response) => response.end()), await hook((response) => response.end())];
  const agents = JSON.stringify(["support", { name: "billing", webhookSetting: "BILLING_WEBHOOK" }]);
  const route = (env) =>
    routeWebhooks(parseSettings({ SPOTCHECK_AGENTS: agents, SPOTCHECK_WEBHOOK_URL: shared.url, ...env }));
  const billing = await breached({ name: "billing" });
  await billing.notify({ webhook: route({}) });
  expect(billing.logged[1].message).toContain("BILLING_WEBHOOK");
  for (const { notify } of [billing, await breached()]) await notify({ webhook: route({ BILLING_WEBHOOK: own.url }) });
  expect([shared, own].map(({ bodies }) => bodies.map(({ agent }) => agent))).toEqual([["support"], ["billing"]]);
});

test("a URL in place of a setting's name is refused, and not repeated", () => {
  const env = { SPOTCHECK_AGENTS: '[{"name":"a","webhookSetting":"https://hooks.example/s3cret"}]' };
  expect(() => parseSettings(env)).toThrow("the name of an app setting");
  expect(() => parseSettings(env)).not.toThrow("s3cret");
});

test("drops that began together, or in the same slice, are one incident", () => {
  const drop = (evaluator, hour, value?): any => ({
    kind: "regression",
    evaluator,
    since: isoTime(timeOf(hour)),
    cause: value && { dimension: "tenant", value },
  });
  const alerts = [drop("a", 1), drop("b", 0, "acme"), drop("c", 30, "acme"), drop("d", 0, "globex"), drop("e", 30)];
  const groups = groupAlerts([...alerts, { ...drop("f", 0), kind: "safety" }]);
  expect(groups.map((group) => group.map(({ evaluator }) => evaluator).join(""))).toEqual(["bca", "d", "e", "f"]);
});
