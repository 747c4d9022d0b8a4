import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { createWebhook } from "../../src/alerts/notify.ts";
import { MINUTE } from "../../src/util/time.ts";
import { serve } from "../stand-ins/loopback.ts";
import { BAD, GOOD, hours, monitoredAgent } from "./windows.ts";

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
