import { app, type InvocationContext } from "@azure/functions";
import { timerSchedule } from "../src/config/environment.ts";
import { createSpotcheck } from "../src/index.ts";
import { RUNS_QUEUE, WINDOWS_QUEUE } from "../src/storage/store.ts";
import { type Log, logLine } from "../src/util/log.ts";

const { handlers } = createSpotcheck({ env: process.env });

function logTo(context: InvocationContext): Log {
  return (level, entry) => context[level](logLine(entry));
}

app.timer("tick", {
  schedule: timerSchedule(process.env.SPOTCHECK_SCHEDULE),
  handler: (_timer, context) => handlers.tick(logTo(context)),
});

for (const [name, queueName] of [
  ["poll", RUNS_QUEUE],
  ["pollPoison", `${RUNS_QUEUE}-poison`],
  ["window", WINDOWS_QUEUE],
  ["windowPoison", `${WINDOWS_QUEUE}-poison`],
] as const) {
  app.storageQueue(name, {
    queueName,
    connection: "AzureWebJobsStorage",
    handler: (message, context) => handlers[name](message, logTo(context)),
  });
}

if (process.env.SPOTCHECK_WEB?.trim().toLowerCase() === "true") {
  // A function key would be one secret for everybody. The routes' guard asks the platform's sign-in instead.
  app.http("web", {
    route: "{*path}",
    methods: ["GET", "POST"],
    authLevel: "anonymous",
    handler: async (request, context) => (await import("./web.ts")).handleRequest(request, context),
  });
}
