import { expect, onTestFinished, test, vi } from "vitest";
import { createContext } from "../../src/commands/context.ts";
import { checkWeb } from "../../src/doctor/check-web.ts";
import { createApp } from "../../src/server/app.ts";
import { guardSignIn } from "../../src/server/guards.ts";
import { memoryStores } from "../stand-ins/memory-store.ts";

const webUrl = "https://spotcheck.example";
const askApp = (env) =>
  createApp(createContext({ env, stores: memoryStores() }), { guard: guardSignIn(env) }).request(webUrl);
const redirect = (location) => new Response(null, { status: 302, headers: { location } });

test.for([
  [
    "sends a stranger to sign in",
    () => redirect("https://login.example/tenant/oauth2/v2.0/authorize"),
    "ok",
    "requires",
  ],
  ["refuses a program", () => new Response(null, { status: 401 }), "ok", "requires"],
  ["has its sign-in off", () => askApp({}), "failed", "does not require"],
  ["lets a stranger reach the app", () => askApp({ WEBSITE_AUTH_ENABLED: "true" }), "failed", "does not require"],
  ["shows the host's own page", () => new Response("Your app is up"), "failed", "without sign-in"],
  ["redirects elsewhere", () => redirect("https://shop.example/"), "failed", "HTTP 302"],
  ["is down", () => Promise.reject(new Error("down")), "failed", "could not be reached"],
] as const)("a served report that %s", async ([, answer, status, words]) => {
  // The request is answered here, so that none leaves for that host.
  vi.stubGlobal("fetch", async () => answer());
  onTestFinished(() => void vi.unstubAllGlobals());
  const findings = [];
  await checkWeb({ settings: { webUrl }, progress() {}, report: (one) => findings.push(one) } as any);
  expect(findings).toEqual([{ check: "web", subject: webUrl, status, message: expect.stringContaining(words) }]);
});
