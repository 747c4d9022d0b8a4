// Saves every scenario as this release stores it, with what this release makes of it afterwards.
// Run it once for each release that changes what is stored: npx tsx test/stored-formats/write-fixture.ts format-3
import { existsSync } from "node:fs";
import { join } from "node:path";
import { startTokenServer } from "../stand-ins/token.ts";
import { startDeployment, writeFile } from "./deployment.ts";
import { finishAndListPayments, SCENARIOS } from "./format-2-scenarios.ts";

const name = process.argv[2];
if (!name) throw new Error("Give the fixture a name, such as format-3.");
const fixture = join("test/fixtures", name);
if (existsSync(fixture)) throw new Error(`${fixture} exists, and a release's fixture is never written again.`);

const tokens = await startTokenServer();
Object.assign(process.env, tokens.env, { NO_PROXY: "127.0.0.1", no_proxy: "127.0.0.1" });

for (const [scenario, play] of Object.entries(SCENARIOS)) {
  console.log(scenario);
  const folder = join(fixture, scenario);
  const played = await startDeployment();
  await play(played);
  played.save(folder);
  await played.close();

  const restored = await startDeployment();
  restored.restore(folder);
  writeFile(join(folder, "finished.json"), `${JSON.stringify(await finishAndListPayments(restored))}\n`);
  await restored.close();
}
await tokens.close();
