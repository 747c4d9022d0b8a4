// The routes, which are the same under `spotcheck serve` and in the function app.
import { Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { HTTPException } from "hono/http-exception";
import { secureHeaders } from "hono/secure-headers";
import type { Context } from "../commands/context.ts";
import { renderPage, SERVED_POLICY } from "../report/document.ts";
import { readLiveReport } from "../report/report.ts";
import { ServiceError, UsageError, FormatError } from "../util/errors.ts";
import { createAgentRoutes, type Variables } from "./agent-routes.ts";
import { type Guard, refuse } from "./guards.ts";

const MAX_BODY_BYTES = 1_000_000;

export interface AppOptions {
  guard: Guard;
  /** The page waits for this. */
  whenReady?: () => Promise<unknown>;
}

export function createApp(context: Context, { guard, whenReady }: AppOptions) {
  const app = new Hono<{ Variables: Variables }>();
  // With no referrer at all, the platform's own check of a POST's origin may refuse ours.
  app.use(secureHeaders({ referrerPolicy: "same-origin", xFrameOptions: "DENY", strictTransportSecurity: false }));
  app.use(async (c, next) => {
    c.header("Cache-Control", "no-store");
    c.header("Content-Security-Policy", SERVED_POLICY);
    const session = guard(c.req.raw);
    if (c.req.method !== "GET" && c.req.method !== "HEAD") {
      if (!session.canLabel) throw refuse(403, "You may read these results, but not label or change them.");
      // A form on another site cannot send this type.
      if (!/^application\/json\b/i.test(c.req.header("content-type") ?? ""))
        throw refuse(415, "Send JSON, with the header Content-Type: application/json.");
    }
    c.set("session", session);
    await next();
  });
  app.use(
    bodyLimit({
      maxSize: MAX_BODY_BYTES,
      onError() {
        throw refuse(413, `A request may have at most ${MAX_BODY_BYTES} bytes.`);
      },
    }),
  );

  app.get("/", async (c) => {
    await whenReady?.();
    const report = await readLiveReport(context.stores().results, context.now());
    return c.html(renderPage({ ...report, session: c.var.session }));
  });
  app.route("/api/agents/:agent", createAgentRoutes(context));

  app.notFound((c) => c.json({ error: "There is no such route." }, 404));
  app.onError((error, c) => {
    if (error instanceof HTTPException) return c.json({ error: error.message }, error.status);
    // Options are named as on the command line, and here they are parameters.
    if (error instanceof UsageError) return c.json({ error: error.message.replace(/(?<=^|\s)--(?=[a-z])/g, "") }, 400);
    context.log("error", { event: "problem", message: `A request for ${c.req.path} failed. ${error.message}` });
    if (error instanceof ServiceError || error instanceof FormatError) return c.json({ error: error.message }, 503);
    return c.json({ error: "The server failed. Its log says why." }, 500);
  });
  return app;
}
