import { describe, expect, test } from "vitest";
import { parseSettings, requireSettings } from "../../src/config/settings.ts";
import { UsageError } from "../../src/util/errors.ts";

const PROJECT = "https://account.example/api/projects/p";
const agentsOf = (env, options = {}) => parseSettings(env, options).agents;
const namesAndMatches = (env) => agentsOf(env).map(({ name, match }) => [name, match]);

describe("agents", () => {
  test.for(["support:3, billing", " support:3 ,\nbilling, ", '["support:3", {"name": "billing"}]'])(
    "%j is two agents",
    (SPOTCHECK_AGENTS) => {
      expect(namesAndMatches({ SPOTCHECK_AGENTS })).toEqual([
        ["support", { id: "support:3" }],
        ["billing", { name: "billing" }],
      ]);
    },
  );

  test("AGENT_ID and TRACE_LOOKBACK_HOURS name one, and blank settings are unset", () => {
    const env = { AGENT_ID: "support:3", TRACE_LOOKBACK_HOURS: "0.5", SPOTCHECK_AGENTS: " ", SPOTCHECK_DEFAULTS: "" };
    expect(agentsOf(env)).toMatchObject([{ name: "support", match: { id: "support:3" }, lookbackHours: 0.5 }]);
  });

  test("attributes alone narrow the name, and are text", () => {
    const SPOTCHECK_AGENTS = '[{"name": "support", "match": {"attributes": {"ring": 2}}}]';
    expect(namesAndMatches({ SPOTCHECK_AGENTS })).toEqual([
      ["support", { name: "support", attributes: { ring: "2" } }],
    ]);
  });

  test("a flag wins over an agent's key, that over the defaults, and those over a plain setting", () => {
    const env = {
      TRACE_LOOKBACK_HOURS: "2",
      SPOTCHECK_DEFAULTS: '{"lookbackHours": 3, "maxTraces": 7, "maxPool": 70}',
      SPOTCHECK_AGENTS: '["a", {"name": "b", "maxTraces": 8, "maxPool": 80}]',
    };
    expect(agentsOf(env, { overrides: { maxPool: 90 } })).toMatchObject([
      { lookbackHours: 3, maxTraces: 7, maxPool: 90 },
      { lookbackHours: 3, maxTraces: 8, maxPool: 90 },
    ]);
  });
});

describe("a bad setting is named with its value and what is allowed", () => {
  const defaults = (keys) => ({ SPOTCHECK_DEFAULTS: JSON.stringify(keys) });
  test.for([
    [{ AZURE_AI_PROJECT_ENDPOINT: "https://account.example/" }, /ENDPOINT is "https:.*Allowed: .*\/api\/projects\//],
    [{ AZURE_AI_PROJECT_ENDPOINT: PROJECT.replace("https", "http") }, /ENDPOINT is "http:.*loopback only/],
    [{ AZURE_AI_PROJECT_ENDPOINT: PROJECT }, /AZURE_AI_MODEL_DEPLOYMENT_NAME/],
    [{ APPINSIGHTS_RESOURCE_ID: "my-insights" }, /RESOURCE_ID is "my-insights". Allowed: \/subscriptions/],
    [{ TRACE_LOOKBACK_HOURS: "1,5" }, /TRACE_LOOKBACK_HOURS is "1,5". Allowed: a number from/],
    [{ SPOTCHECK_SCHEDULE: "*/15 * * * *" }, /SPOTCHECK_SCHEDULE is .*six fields/],
    [{ SPOTCHECK_LOGS_ENDPOINT: "http://127.0.0.1" }, /SPOTCHECK_LOGS_ENDPOINT is .*https/],
    [{ SPOTCHECK_DEFAULT: "{}" }, /SPOTCHECK_DEFAULT is not a setting. Did you mean SPOTCHECK_DEFAULTS\?/],
    [{ SPOTCHECK_STORAGE: "@Microsoft.KeyVault(x)" }, /SPOTCHECK_STORAGE is an unresolved Key Vault reference/],
    [{ SPOTCHECK_AGENTS: "a, A:2" }, /the name "a" twice/],
    [{ SPOTCHECK_AGENTS: "[a]" }, /SPOTCHECK_AGENTS is "\[a\]". Allowed: valid JSON/],
    [{ SPOTCHECK_AGENTS: '{"name": "a"}' }, /or a JSON array/],
    [{ SPOTCHECK_AGENTS: '["a", {}]' }, /SPOTCHECK_AGENTS\[1\].name is missing/],
    [{ AGENT_ID: "b" }, /either AGENT_ID or SPOTCHECK_AGENTS/],
    [defaults({ maxTrace: 5 }), /unknown key "maxTrace". Did you mean "?maxTraces/],
    [defaults({ randomShare: 50 }), /randomShare is 50. Allowed: a number from 0 to 1/],
    [defaults({ storeContent: "false" }), /storeContent is "false". Allowed: true or false/],
    [defaults({ evaluators: ["f1_score"] }), /evaluators\[0\] is "f1_score".*ground truth/],
    [defaults({ evaluators: ["coherance"] }), /Did you mean "?coherence/],
    [defaults({ floor: { violense: 0.9 } }), /floor names the evaluator "violense"/],
    [defaults({ mode: "smart-filter", maxTraces: 5 }), /maxTraces.*15/],
    [{ SPOTCHECK_DEFAULTS: '{"__proto__": {"maxTraces": 1}}' }, /unknown key "__proto__"/],
  ])("%j", ([env, message]) => {
    const parse = () => parseSettings(Object.assign({ SPOTCHECK_AGENTS: "support" }, env));
    expect(parse).toThrow(UsageError);
    expect(parse).toThrow(message);
  });

  test("all at once, and a secret is never shown", () => {
    const env = { SPOTCHECK_WEBHOOK_URL: "ftp://h/s3cret", SPOTCHECK_STORAGE: "AccountKey=s3cret", AGENT_ID: ":" };
    expect(() => parseSettings(env)).toThrow(/^(?!.*s3cret)AGENT_ID.*SPOTCHECK_STORAGE.*SPOTCHECK_WEBHOOK_URL/s);
  });
});

test("results go to the host's account unless another is named", () => {
  const host = { blobUrl: "https://host.blob.core.windows.net", queueUrl: "https://host.queue.core.windows.net" };
  expect(parseSettings({ AzureWebJobsStorage__accountName: "host" })).toMatchObject({
    storage: host,
    hostStorage: host,
  });
  expect(parseSettings({ AzureWebJobsStorage__accountName: "host", SPOTCHECK_STORAGE: "mine" })).toMatchObject({
    storage: { blobUrl: "https://mine.blob.core.windows.net" },
    hostStorage: host,
  });
});

test("where Foundry samples, a project is needed and Application Insights is not", () => {
  const env = { AGENT_ID: "support:1", SPOTCHECK_DEFAULTS: '{"mode": "agent-filter"}' };
  expect(() => requireSettings(parseSettings(env), ["traces"], env)).toThrow(
    /^AZURE_AI_PROJECT_ENDPOINT is not set[^\n]*$/,
  );
});
