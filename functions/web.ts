// The HTTP function, which passes each request to the app's routes.
import type { HttpHandler } from "@azure/functions";
import { createContext } from "../src/commands/context.ts";
import { createApp } from "../src/server/app.ts";
import { guardSignIn } from "../src/server/guards.ts";
import { logLine } from "../src/util/log.ts";

const { env } = process;
// Requests overlap and share the routes, so a problem is logged for the app and not for one invocation.
const context = createContext({ env, log: (level, entry) => console[level](logLine(entry)) });
const routes = createApp(context, { guard: guardSignIn(env) });

export const handleRequest: HttpHandler = async (request) => {
  const { url, method } = request;
  const body = method === "POST" ? await request.arrayBuffer() : undefined;
  const response = await routes.fetch(new Request(url, { method, headers: [...request.headers], body }));
  return { status: response.status, headers: [...response.headers], body: await response.arrayBuffer() };
};
