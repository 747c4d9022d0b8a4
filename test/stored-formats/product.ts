// The only file in this folder that imports from src/. When code moves, change it here and leave the rest alone.
import { backfillDocument, liveDocument } from "../../src/alerts/state.ts";
import { runProgram } from "../../src/cli/program.ts";
import { createSpotcheck } from "../../src/index.ts";
import { foundryStateDocument } from "../../src/judges/foundry/checkpoint.ts";
import { evalsDocument, projectDocument } from "../../src/judges/foundry/evals.ts";
import { itemDocument, statusDocument } from "../../src/model/results.ts";
import { summaryDocument } from "../../src/results/convert.ts";
import { ledgerDocument } from "../../src/pipeline/budget.ts";
import { contentDocument } from "../../src/pipeline/content.ts";
import { readCursor } from "../../src/pipeline/cursor.ts";
import { pollMessageDocument, windowMessageDocument } from "../../src/pipeline/job.ts";
import { planDocument } from "../../src/pipeline/plan.ts";
import { recentPicks } from "../../src/pipeline/sample.ts";
import { readGridHistory } from "../../src/pipeline/windows.ts";
import { adhocDocument, dayDocument, historyDocument, viewDocument } from "../../src/results/rollups/schema.ts";
import { checkDocument } from "../../src/storage/documents.ts";
import { folderStores } from "../../src/storage/folder-store.ts";
import { openTraceFiles } from "../../src/traces/sources/files/file-source.ts";

export const openFolder = folderStores;

/** A trace source on a file, to stand in for Application Insights. Close it when done. */
export const openTraces = (path) => openTraceFiles([path]);

/** The library. Its handlers are the deployed functions, but for the trace source, the queues and the clock. */
export function openLibrary({ source, send, ...options }) {
  const queues = { polls: { send: (body) => send("polls", body) }, windows: { send: (body) => send("windows", body) } };
  return createSpotcheck({ ...options, queues, traceSource: () => source });
}

export async function runCommand(args, { env, now }) {
  const lines = [];
  const show = (line) => void lines.push(line);
  const code = await runProgram(args, { env, now, progress() {}, print: show, say: show });
  return { code, output: lines.join("\n") };
}

const parseWith = (kind) => (document) => checkDocument("The document", document, kind);
function readPlan(document) {
  const plan = parseWith(planDocument)(document);
  const { foundry } = plan.checkpoints;
  if (foundry) foundry.state = parseWith(foundryStateDocument)(foundry.state);
  return plan;
}
const holding = (document) => ({ read: async () => ({ text: JSON.stringify(document), version: "1" }) });
const AGENT = { name: "support" };

/**
 * For each kind of document, the start of its path and a function that takes it through the product's reader.
 */
export const READERS = [
  [/^runs\/.*\/summary\.json|^latest\//, parseWith(summaryDocument)],
  [/^runs\/.*\/items\.jsonl/, parseWith(itemDocument)],
  [/^status\//, parseWith(statusDocument)],
  [/^rollups\/days\//, parseWith(dayDocument)],
  [/^rollups\/history\//, parseWith(historyDocument)],
  [/^rollups\/adhoc\//, parseWith(adhocDocument)],
  [/^rollups\/views\//, parseWith(viewDocument)],
  [/^state\/plans\//, readPlan],
  [/^state\/alerts\/.*\/live\.json/, parseWith(liveDocument)],
  [/^state\/alerts\/.*\/backfill\.json/, parseWith(backfillDocument)],
  [/^state\/cursors\//, (document) => readCursor(holding(document), AGENT)],
  [/^state\/cuts\//, async (document) => ({ format: 1, cuts: await readGridHistory(holding(document), AGENT) })],
  [/^state\/memory\//, async (document) => ({ format: 1, signatures: await recentPicks(holding(document), AGENT) })],
  [/^state\/spending\//, parseWith(ledgerDocument)],
  [/^state\/content\//, parseWith(contentDocument)],
  [/^state\/evals\/.*\/project\.json/, parseWith(projectDocument)],
  [/^state\/evals\//, parseWith(evalsDocument)],
  [/^queues\/polls/, parseWith(pollMessageDocument)],
  [/^queues\/windows/, parseWith(windowMessageDocument)],
];
