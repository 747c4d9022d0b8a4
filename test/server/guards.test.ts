import { once } from "node:events";
import { get } from "node:http";
import { describe, expect, test } from "vitest";
import { createContext } from "../../src/commands/context.ts";
import { readLabels } from "../../src/labels/store.ts";
import { createApp } from "../../src/server/app.ts";
import { guardLoopback, guardSignIn, ROLES } from "../../src/server/guards.ts";
import { ServiceError } from "../../src/util/errors.ts";
import { memoryStores } from "../stand-ins/memory-store.ts";
import { traceId } from "../support/builders.ts";
import { runCli } from "../support/cli.ts";
import { aRun, storeRuns } from "../support/stored-runs.ts";
import { serveRuns, signedIn } from "./support.ts";

const SITE = "https://spotcheck.example";
const SIGN_IN = { WEBSITE_AUTH_ENABLED: "True" };
const LABEL = { traceId: traceId(1), evaluator: "relevance", label: "fail" };
const [READER, LABELLER] = [signedIn("rea@shop.example", ROLES.read), signedIn("lab@shop.example", ROLES.label)];

/** The routes are called in this process, so nothing is sent anywhere. */
async function startApp(guard, change = (stores) => stores) {
  const stores = memoryStores();
  await storeRuns(stores.results, [aRun()]);
  const app = createApp(createContext({ env: {}, stores: change(stores) }), { guard });
  const call = (method, path, headers, body = JSON.stringify(path.endsWith("labels") ? LABEL : {})) =>
    app.request(SITE + path, {
      method,
      headers: { "content-type": "application/json", ...headers },
      ...(method === "POST" && { body }),
    });
  // The list comes from the app itself, so that a route which is added later is tested too.
  const routes = app.routes
    .filter(({ method }) => method !== "ALL")
    .map(({ method, path }) => [method, path.replace(":agent", "support").replace(":id", traceId(1))]);
  async function callAll(headers, only) {
    const some = routes.filter(([method]) => method === (only ?? method));
    expect(some.length).toBeGreaterThan(1);
    const responses = await Promise.all(some.map(async ([method, path]) => call(method, path, headers)));
    return [...new Set(responses.map(({ status }) => status))];
  }
  const readAll = async () => Promise.all((await stores.results.list("")).map((key) => stores.results.read(key)));
  return { ...stores, call, callAll, readAll };
}

describe("behind the platform's sign-in", () => {
  test.for([
    ["no identity", SIGN_IN, {}, 401],
    ["a header that is not a principal", SIGN_IN, { "x-ms-client-principal": "%%%" }, 401],
    ["a principal while sign-in is off", {}, LABELLER, 403],
    ["a principal while sign-in is set to false", { WEBSITE_AUTH_ENABLED: "False" }, LABELLER, 403],
    ["a member of the tenant with no role", SIGN_IN, signedIn("any@shop.example"), 403],
    ["another app's role", SIGN_IN, signedIn("any@shop.example", "Spotcheck.Reader", "Admin"), 403],
    ["another site's origin", SIGN_IN, { ...LABELLER, origin: "https://other.example" }, 403],
    ["an origin that is hidden", SIGN_IN, { ...LABELLER, origin: "null" }, 403],
    ["another site's image", SIGN_IN, { ...LABELLER, "sec-fetch-site": "cross-site", "sec-fetch-dest": "image" }, 403],
  ])("every route refuses %s, and stores nothing", async ([, env, headers, status]) => {
    const { callAll, call, readAll } = await startApp(guardSignIn(env));
    const before = await readAll();
    expect(await callAll(headers)).toEqual([status]);
    expect((await call("GET", "/no/such/route", headers)).status).toBe(status);
    expect(await readAll()).toEqual(before);
  });

  test("a reader may read everything and change nothing", async () => {
    const { callAll } = await startApp(guardSignIn(SIGN_IN));
    expect(await callAll(READER, "POST")).toEqual([403]);
    expect((await callAll(READER, "GET")).filter((status) => status !== 404)).toEqual([200]);
  });

  test("a label gets its author from the sign-in, and from nothing that the caller sends", async () => {
    const { call, results } = await startApp(guardSignIn({ ...SIGN_IN, SPOTCHECK_WEB_URL: "https://own.example/" }));
    const post = async (headers, body) => (await call("POST", "/api/agents/support/labels", headers, body)).status;
    expect(await post(LABELLER, JSON.stringify({ ...LABEL, author: "boss" }))).toBe(400);
    expect(await post({ ...LABELLER, "content-type": "text/plain" })).toBe(415);
    expect(await post(LABELLER, JSON.stringify({ ...LABEL, note: "x".repeat(1_000_000) }))).toBe(413);
    expect(await readLabels(results, "support")).toEqual([]);
    for (const origin of [SITE, "https://own.example"]) expect(await post({ ...LABELLER, origin })).toBe(200);
    expect(await readLabels(results, "support")).toMatchObject([{ ...LABEL, author: "lab@shop.example" }]);
  });

  test("a link from another site opens the page, which nothing may frame, cache or add scripts to", async () => {
    const { call } = await startApp(guardSignIn(SIGN_IN));
    const page = await call("GET", "/", { ...READER, "sec-fetch-site": "cross-site", "sec-fetch-dest": "document" });
    expect(await page.text()).toContain('"session":{"user":"rea@shop.example","canLabel":false}');
    for (const { headers } of [page, await call("GET", "/", {})]) {
      expect(headers.get("content-security-policy")).toMatch(
        /^default-src 'none'; script-src 'sha256-[^ ]+'; .*connect-src 'self'; frame-ancestors 'none'$/,
      );
      expect([headers.get("cache-control"), headers.get("x-content-type-options")]).toEqual(["no-store", "nosniff"]);
    }
  });
});

describe("on loopback", () => {
  test.for([
    [{ host: "rebound.example:7380" }],
    [{ host: "localhost.rebound.example" }],
    [{}],
    [{ host: "127.0.0.1:7380", origin: "https://other.example" }],
    [{ host: "127.0.0.1:7380", origin: "http://127.0.0.1:3000" }],
    [{ host: "localhost:7380", "sec-fetch-site": "same-site", "sec-fetch-dest": "script" }],
  ])("every route refuses %j", async ([headers]) => {
    expect(await (await startApp(guardLoopback)).callAll(headers)).toEqual([403]);
  });

  test("the server listens on 127.0.0.1, checks the Host that it is sent, and names a port that is taken", async () => {
    const { url, out } = await serveRuns([aRun()]);
    const askAs = async (host) => (await once(get(url, { headers: { host } }), "response"))[0].resume().statusCode;
    const { hostname, port } = new URL(url);
    expect([hostname, await askAs(`localhost:${port}`), await askAs("rebound.example")]).toEqual([
      "127.0.0.1",
      200,
      403,
    ]);
    expect(await runCli(["serve", "--out", out, "--port", port])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(`port ${port}. Choose another with --port`),
    });
  });

  test("someone who may only read the storage gets the page, and is told why a label was not stored", async () => {
    const write = () => Promise.reject(new ServiceError("setup", "Storage refused access."));
    const { call } = await startApp(guardLoopback, (stores) => ({ ...stores, results: { ...stores.results, write } }));
    const headers = { host: "localhost" };
    expect(await (await call("GET", "/", headers)).text()).toContain('"name":"support"');
    const refused = await call("POST", "/api/agents/support/labels", headers);
    expect([refused.status, await refused.json()]).toEqual([503, { error: "Storage refused access." }]);
  });
});
