import { onTestFinished } from "vitest";
import { createContext } from "../../src/commands/context.ts";
import { serve } from "../../src/server/serve.ts";
import { cliWithResults } from "../support/cli.ts";

/** The command line and a server on a free port of this machine, both on a folder that holds these runs. */
export async function serveRuns(runs, at) {
  const cli = await cliWithResults(runs, at);
  const { url, close } = await serve(createContext({ env: cli.env, out: cli.out, now: () => cli.clock.at }), {
    port: 0,
  });
  onTestFinished(close);
  /** Gets a route of the agent, or with a body posts to it. */
  async function ask(path, body, agent = "support") {
    const post = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
    const response = await fetch(`${url}api/agents/${encodeURIComponent(agent)}/${path}`, body && post);
    return { status: response.status, body: await response.json() };
  }
  return { ...cli, url, ask, get: async (path) => (await ask(path)).body };
}

/** The header by which the platform's sign-in says who is calling. */
export function signedIn(name, ...roles) {
  const claims = [{ typ: "preferred_username", val: name }, ...roles.map((val) => ({ typ: "roles", val }))];
  const principal = { auth_typ: "aad", name_typ: "name", role_typ: "role", claims };
  return { "x-ms-client-principal": Buffer.from(JSON.stringify(principal)).toString("base64") };
}
