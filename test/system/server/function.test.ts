// The built function app's HTTP function, on Azurite.
import { expect, onTestFinished, test } from "vitest";
import { readLabels } from "../../../src/labels/store.ts";
import { ROLES } from "../../../src/server/guards.ts";
import { blobStores } from "../../../src/storage/azure.ts";
import { signedIn } from "../../server/support.ts";
import { startHost } from "../../stand-ins/functions-host/index.ts";
import { freshAccount } from "../../support/accounts.ts";
import { traceId } from "../../support/builders.ts";
import { aRun, storeRuns } from "../../support/stored-runs.ts";

const SITE = "https://spotcheck.example";
const headers = { ...signedIn("lab@shop.example", ROLES.label), origin: SITE, "content-type": "application/json" };

async function hostWith(env) {
  const host = await startHost({ env });
  onTestFinished(() => host.close());
  return host;
}

test("there is no HTTP function unless it is switched on, and it refuses a principal while sign-in is off", async () => {
  const off = await hostWith({ SPOTCHECK_WEB: "false", WEBSITE_AUTH_ENABLED: "True" });
  expect(off.functions.map(({ type }) => type)).not.toContain("httpTrigger");
  const open = await hostWith({ SPOTCHECK_WEB: "true" });
  expect(await open.request(`${SITE}/`, { headers })).toMatchObject({
    status: 403,
    text: expect.stringMatching(/sign-in is off/),
  });
});

test("it serves the page and the picks from Blob Storage, and stores a label with its author", async () => {
  const connectionString = await freshAccount();
  const results = await storeRuns(blobStores({ connectionString }).results, [aRun()]);
  const host = await hostWith({
    SPOTCHECK_WEB: "true",
    WEBSITE_AUTH_ENABLED: "True",
    AzureWebJobsStorage: connectionString,
  });
  expect((await host.request(`${SITE}/`)).status).toBe(401);
  expect(await host.request(`${SITE}/`, { headers })).toMatchObject({
    status: 200,
    headers: { "content-security-policy": expect.stringContaining("frame-ancestors 'none'") },
    text: expect.stringContaining('"name":"support"'),
  });
  const found = await host.request(`${SITE}/api/agents/support/picks?q=order+10&outcome=failed`, { headers });
  expect(JSON.parse(found.text)).toMatchObject({ total: 1, picks: [{ traceId: traceId(10) }] });
  const label = { traceId: traceId(10), evaluator: "relevance", label: "pass", note: "Ça va." };
  await host.request(`${SITE}/api/agents/support/labels`, { method: "POST", headers, body: JSON.stringify(label) });
  expect(await readLabels(results, "support")).toMatchObject([{ ...label, author: "lab@shop.example" }]);
});
