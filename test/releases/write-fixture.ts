// Writes what this release stores to test/fixtures/NAME, for later releases to open: tsx write-fixture.ts NAME
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { foundryJudge } from "../../src/judges/foundry/api.ts";
import { backfillTasks } from "../../src/pipeline/backfill.ts";
import { finishTasks } from "../../src/pipeline/run-tasks.ts";
import { dueTasks, recordStatus, runAgent } from "../../src/pipeline/tick.ts";
import { folderStores } from "../../src/storage/folder-store.ts";
import { lazyCredential } from "../../src/util/credential.ts";
import { HOUR, MINUTE } from "../../src/util/time.ts";
import { simulatedSource } from "../pipeline/simulation/services.ts";
import { startFoundry } from "../stand-ins/foundry.ts";
import { startTokenServer } from "../stand-ins/token.ts";
import { AGENT, START, TRAFFIC } from "./history.ts";

const folder = join("test/fixtures", process.argv[2]);
if (existsSync(folder)) throw new Error(`${folder} exists, and a release's fixture is never written again.`);

let now = START + 2 * HOUR + 15 * MINUTE;
const tokens = await startTokenServer();
Object.assign(process.env, tokens.env);
const foundry = await startFoundry({ now: () => now, verdict: ({ traceId }) => /[02468ace]$/.test(traceId) });
const stores = folderStores(folder);
const messages = { polls: [], windows: [] };
const job = {
  ...stores,
  agents: [AGENT],
  traceSource: () => simulatedSource(TRAFFIC, () => now),
  judgeAt: () =>
    foundryJudge({ endpoint: foundry.endpoint, credential: lazyCredential(process.env), state: stores.state }),
  polls: { send: async (body) => void messages.polls.push(body) },
  windows: { send: async (body) => void messages.windows.push(body) },
  now: () => now,
  log() {},
};

const first = { from: START, to: START + HOUR };
const tasks = [
  ...(await dueTasks(job, AGENT)),
  ...(await backfillTasks(job, AGENT, first, false)),
  { agent: AGENT, window: first, kind: "adhoc", run: "adhoc-trial" },
];
for await (const finished of finishTasks(job, tasks)) if ("error" in finished) throw finished.error;

// It ends in the middle of things: one run at Foundry with its message, and one window on the queue.
now += 2 * HOUR;
await runAgent(job, AGENT, MINUTE);
await recordStatus(job, AGENT.name, null);
writeFileSync(join(folder, "messages.json"), `${JSON.stringify(messages)}\n`);
await Promise.all([foundry.close(), tokens.close()]);
