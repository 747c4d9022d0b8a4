// An agent of which one tenant has a known rate, through the real sampler, slices and diagnosis.
import { createDiagnoser } from "../../src/alerts/diagnosis.ts";
import { notifyIncidents } from "../../src/alerts/notify.ts";
import { raiseAlerts } from "../../src/alerts/raise.ts";
import { serializeItems, summaryPrefix } from "../../src/results/repository.ts";
import { HOUR } from "../../src/util/time.ts";
import { judgeWindow } from "../slices/windows.ts";
import { memoryStores } from "../stand-ins/memory-store.ts";
import { anAgent, anInteraction } from "../support/builders.ts";
import { START } from "../support/stored-runs.ts";
import { randomFrom, steady } from "./simulation.ts";

const SIZE = 120;

/** `rate` and `share` are the tenant's, and `rest` is the others' rate. Each is a function of the hour. */
export async function followTenant(seed, scenario) {
  const { rate, hours, share = steady(0.3), rest = steady(0.8), system, kind = "live" } = scenario;
  const [{ state, results }, notices, summaries, random] = [memoryStores(), [], [], randomFrom(seed)];
  for (let hour = 0; hour < hours; hour++) {
    const interactions = Array.from({ length: SIZE }, (_, n) => {
      const tenant = random() < share(hour) ? "globex" : "acme";
      const answer = random() < (tenant === "globex" ? rate : rest)(hour) ? "Done." : "Wrong.";
      const startedAt = START + hour * HOUR + n;
      return anInteraction({ n: hour * SIZE + n, answer, startedAt, dimensions: { tenant } });
    });
    const run = judgeWindow(interactions, hour, { seed: `${seed}` });
    const messages = system && [{ role: "system", parts: [{ type: "text", text: system(hour) }] }];
    const [summary, stored] = [{ ...run.summary, kind }, run.items.map((item) => ({ ...item, messages }))];
    const diagnose = createDiagnoser(results, summary, run.items, stored);
    summary.alerts = await raiseAlerts(state, anAgent(), summary, run.items, diagnose);
    await results.write(`${summaryPrefix(summary)}items.jsonl`, serializeItems(stored));
    await results.write(`${summaryPrefix(summary)}summary.json`, JSON.stringify(summary));
    summaries.push(summary);
    const webhook = async (notice) => void notices.push({ ...notice, hour });
    await notifyIncidents({ state, agent: "support", log() {}, webhook, now: 0 });
  }
  return { notices, summaries, state };
}
