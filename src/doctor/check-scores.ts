import { randomUUID } from "node:crypto";
import { SCORE_ID } from "../model/evaluation-event.ts";
import { createScoreWriter } from "../export/ingestion.ts";
import { grantOnTraces } from "./az.ts";
import type { CheckContext } from "./finding.ts";

const TEST_EVENT = "spotcheck.doctor";

/** Writes one event that is not a score, because only a write shows whether the key and the role hold. */
export async function checkScores(context: CheckContext): Promise<void> {
  const { settings, credential, caller, now, progress, report } = context;
  if (!settings.scores) return;
  progress("Writing a test event");
  const write = createScoreWriter(settings.scores, credential);
  const { error, rejected } = await write([{ name: TEST_EVENT, properties: { [SCORE_ID]: randomUUID() } }], now());
  if (!error && rejected === 0) {
    return report({
      check: "scores",
      status: "ok",
      message: `Application Insights took an event named ${TEST_EVENT}.`,
    });
  }
  const message = error?.message ?? "Application Insights refused the test event.";
  const resourceId = error?.code === "needs_metrics_publisher" && settings.agents[0]?.appInsightsResourceId;
  report({
    check: "scores",
    status: "failed",
    message: resourceId ? `${message}\nIf it is the one that holds the traces:` : message,
    commands: resourceId ? [grantOnTraces(caller, "Monitoring Metrics Publisher", resourceId)] : [],
  });
}
