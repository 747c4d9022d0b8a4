// Serves the app on this machine alone.
import { once } from "node:events";
import type { Server } from "node:http";
import type { AddressInfo } from "node:net";
import { createAdaptorServer } from "@hono/node-server";
import * as z from "zod";
import type { Context } from "../commands/context.ts";
import { parseOptions } from "../commands/options.ts";
import { prepareReport } from "../commands/report.ts";
import { errorMessage, UsageError } from "../util/errors.ts";
import { createApp } from "./app.ts";
import { guardLoopback } from "./guards.ts";

const HOST = "127.0.0.1";
/** Links last only while the address does, so the default is fixed. */
const DEFAULT_PORT = 7380;
const PORT = { error: "a port from 0, for any that is free, to 65535" };

const serveOptions = z.object({ port: z.int(PORT).min(0, PORT).max(65_535, PORT).default(DEFAULT_PORT) });
export type ServeOptions = z.input<typeof serveOptions>;

export async function serve(context: Context, given: ServeOptions = {}) {
  const { port } = parseOptions(serveOptions, given);
  // Wrong storage settings should end the command, and not fail each request.
  context.stores();
  const app = createApp(context, { guard: guardLoopback, whenReady: () => ready });
  const server = createAdaptorServer({ fetch: app.fetch, overrideGlobalObjects: false }) as Server;
  await once(server.listen(port, HOST), "listening").catch((cause: unknown) => {
    throw new UsageError(`Could not listen on port ${port}. Choose another with --port. ${errorMessage(cause)}`, {
      cause,
    });
  });
  // Results that were copied here or that an earlier release stored have no findings yet. The rest can do without them.
  const ready: Promise<unknown> = prepareReport({ ...context, progress() {} }, "changed").catch((error: unknown) =>
    context.log("warn", { event: "problem", message: errorMessage(error) }),
  );
  return {
    url: `http://${HOST}:${(server.address() as AddressInfo).port}/`,
    close: async (): Promise<void> => {
      await ready;
      server.closeAllConnections();
      await once(server.close(), "close");
    },
  };
}
