// Runs before every test file, so that any credential it builds, or a child process builds, asks our own server.
import { afterAll, vi } from "vitest";
import { startTokenServer } from "../stand-ins/token.ts";

const OF_THE_DEVELOPER = /^(AZURE|SPOTCHECK_|APPINSIGHTS_|AGENT_ID|TRACE_LOOKBACK|IDENTITY_|MSI_|IMDS_|OPENAI_)/i;
for (const name of Object.keys(process.env)) if (OF_THE_DEVELOPER.test(name)) delete process.env[name];

// The tests run in the project's folder, where a developer who deploys from it has a spotcheck.yaml.
vi.mock("../../src/config/environment.ts", async (original) => {
  const module = await original();
  const folder = process.cwd();
  const findSettingsFile = (given) => (given || process.cwd() !== folder ? module.findSettingsFile(given) : undefined);
  return { ...module, findSettingsFile };
});

const tokens = await startTokenServer();
Object.assign(process.env, tokens.env, { NO_PROXY: "127.0.0.1,localhost", no_proxy: "127.0.0.1,localhost" });
afterAll(() => tokens.close());
