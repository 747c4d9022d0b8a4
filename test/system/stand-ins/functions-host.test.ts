import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { QueueClient } from "@azure/storage-queue";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { startHost } from "../../stand-ins/functions-host/index.ts";
import { freshAccount } from "../../support/accounts.ts";

const APP = `
const { app } = require(${JSON.stringify(createRequire(import.meta.url).resolve("@azure/functions"))});
const connection = "AzureWebJobsStorage";
app.timer("clock", { schedule: "%SCHEDULE%", handler: (_, context) => context.log(new Date().toISOString()) });
app.storageQueue("work", { queueName: "work", connection, async handler(body, context) {
  context.log(JSON.stringify(body), context.triggerMetadata.dequeueCount);
  if (body === "throw") throw new Error("as asked");
  if (body === "hang" && context.triggerMetadata.dequeueCount === 1) await new Promise(() => {});
} });
app.storageQueue("poison", { queueName: "work-poison", connection, handler: (body, context) => context.error(body) });
`;

let appDir;
beforeAll(async () => {
  appDir = await mkdtemp(join(tmpdir(), "spotcheck-host-"));
  const queues = { maxDequeueCount: 2, visibilityTimeout: "00:01:30" };
  await writeFile(join(appDir, "app.cjs"), APP);
  await writeFile(join(appDir, "package.json"), JSON.stringify({ main: "app.cjs" }));
  await writeFile(join(appDir, "host.json"), JSON.stringify({ extensions: { queues } }));
});
afterAll(() => rm(appDir, { recursive: true }));

async function hostOn(account) {
  const host = await startHost({ appDir, env: { SCHEDULE: "0 0 * * * *", AzureWebJobsStorage: account } });
  onTestFinished(() => host.close());
  return host;
}

async function accountWith(...messages) {
  const account = await freshAccount();
  const queue = new QueueClient(account, "work");
  await queue.create();
  for (const [text, visibilityTimeout] of messages) await queue.sendMessage(btoa(text), { visibilityTimeout });
  return account;
}

const readLog = (host) => host.logs.map(({ message }) => message);

test("a schedule comes from its setting, and the app does not start without it", async () => {
  const host = await hostOn(await freshAccount());
  expect(host.functions[0]).toMatchObject({ name: "clock", schedule: "0 0 * * * *" });
  await expect(startHost({ appDir })).rejects.toThrow("'%SCHEDULE%' does not resolve");
});

test("a delayed message is delivered at once, with its delay on record and on the app's clock", async () => {
  const host = await hostOn(await accountWith(['{"n":1}', 86_400], ["2", 0]));
  expect(await host.drainQueues({ moveClock: true })).toMatchObject([
    { body: "2", delayMs: 0, outcome: "done" },
    { body: '{"n":1}', delayMs: 86_400_000, outcome: "done" },
  ]);
  expect(readLog(host)).toEqual(["2 1", '{"n":1} 1']);
  const before = Date.now();
  await host.fireTimer();
  expect(Date.parse(readLog(host)[2])).toBeGreaterThanOrEqual(before + 86_400_000);
});

test("a message that keeps failing gets host.json's tries and then goes to the poison queue", async () => {
  const host = await hostOn(await accountWith(["throw", 0]));
  expect(await host.drainQueues()).toMatchObject([
    { queue: "work", dequeueCount: 1, outcome: "failed", error: "as asked" },
    { queue: "work", dequeueCount: 2, outcome: "poisoned", delayMs: 90_000 },
    { queue: "work-poison", body: "throw", outcome: "done" },
  ]);
});

test("a message that is not base64 never reaches a function", async () => {
  const account = await accountWith();
  await new QueueClient(account, "work").sendMessage('{"plain":true}');
  const host = await hostOn(account);
  expect((await host.drainQueues())[0]).toMatchObject({ outcome: "poisoned" });
  expect(host.logs).toEqual([]);
});

test("the message of a killed host goes to the next one", async () => {
  const account = await accountWith(["hang", 60]);
  const first = await hostOn(account);
  const draining = first.drainQueues().catch((error) => error.message);
  await vi.waitUntil(() => first.logs.length > 0, { timeout: 30_000 });
  await first.kill();
  expect(await draining).toContain("SIGKILL");
  expect(await (await hostOn(account)).drainQueues()).toMatchObject([{ body: "hang", dequeueCount: 2 }]);
});
