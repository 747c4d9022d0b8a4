import { readFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { DEFAULT_SCHEDULE } from "../../src/config/environment.ts";
import { parseSettings, requireSettings } from "../../src/config/settings.ts";
import {
  adhocRollups,
  dayKey,
  historyRollups,
  itemsKey,
  latestKey,
  REPORT_KEY,
  statusKey,
} from "../../src/results/repository.ts";
import { RESULTS_CONTAINER, STATE_CONTAINER } from "../../src/storage/store.ts";
import { compile, describeWithBicep, REQUIRED, SHOP } from "./deployment.ts";

const read = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), "utf8");

describeWithBicep("what a deployment makes", () => {
  let compiled;
  let plain;
  beforeAll(async () => {
    compiled = await compile();
    plain = compiled.deployed();
  });

  test("a region, the project, the traces and the judge are all that must be given", () => {
    const declared = Object.entries(compiled.template.parameters);
    const required = declared.filter(([, { defaultValue }]) => defaultValue === undefined).map(([name]) => name);
    expect(required).toEqual(["location", "appInsightsId"]);
    const given = [...required, "projectId", "judgeModel", "agents"];
    for (const [name, { defaultValue }] of declared.filter(([name]) => !given.includes(name))) {
      expect(compiled.parameters[name], name).toEqual({ value: defaultValue });
    }
  });

  test.for(["AZURE_AI_PROJECT_ID", "AZURE_AI_MODEL_DEPLOYMENT_NAME"])(
    "without a chat judge, a missing %s stops the deployment before anything is made",
    (name) => expect(compile({ [name]: undefined })).rejects.toThrow(`'${name}' doesn't exist`),
  );

  test("a chat judge needs no project, and its key is only ever a reference", async () => {
    const chat = { SPOTCHECK_JUDGE_URL: "https://models.example/v1", SPOTCHECK_JUDGE_MODEL: "small" };
    const { parameters, deployed } = await compile({
      ...chat,
      AZURE_AI_PROJECT_ID: undefined,
      AZURE_AI_MODEL_DEPLOYMENT_NAME: undefined,
      SPOTCHECK_JUDGE_KEY: "from-the-shell",
      DEPLOY_JUDGE_KEY_ID: SHOP.secret,
    });
    const { settings } = deployed();
    expect(settings).toMatchObject({
      ...chat,
      SPOTCHECK_JUDGE_KEY: "@Microsoft.KeyVault(VaultName=shop;SecretName=judge-key)",
    });
    expect(settings).not.toHaveProperty("AZURE_AI_PROJECT_ENDPOINT");
    // The host puts the secret in the reference's place.
    const resolved = { ...settings, SPOTCHECK_JUDGE_KEY: "secret" };
    const parsed = parseSettings(resolved);
    requireSettings(parsed, ["agents", "traces", "judge", "hostStorage"], resolved);
    expect(parsed.judgeKey).toEqual({ url: chat.SPOTCHECK_JUDGE_URL, key: "secret" });
    expect(JSON.stringify(parameters)).not.toContain("from-the-shell");
  });

  test("azd must be a version whose `down` leaves the existing resources alone", () => {
    expect(read("azure.yaml")).toMatch(/^requiredVersions:\n( +#.*\n)* +azd: ">= 1\.24\.1"$/m);
  });

  test("the job accepts its app settings and finds in them all that it needs", () => {
    const settings = parseSettings(plain.settings);
    requireSettings(settings, ["agents", "traces", "judge", "hostStorage"], plain.settings);
    const shared = { projectEndpoint: SHOP.endpoint, appInsightsResourceId: SHOP.appInsightsId, judgeModel: "judge" };
    expect(settings.agents).toMatchObject([
      { name: "support", match: { id: "support:3" }, storeContent: true, ...shared },
      { name: "billing", ...shared },
    ]);
    const { blob, queue } = plain.one("storageAccounts").properties.primaryEndpoints;
    expect(settings.storage).toEqual({ blobUrl: blob, queueUrl: queue });
    expect(settings.hostStorage).toEqual(settings.storage);
    expect(plain.settings.SPOTCHECK_SCHEDULE).toBe(DEFAULT_SCHEDULE);
  });

  test("settings mean the same in Azure as on the machine that deployed them, quotes and all", async () => {
    const variables = {
      SPOTCHECK_AGENTS: JSON.stringify([
        "a:1",
        { name: "b", match: { name: `O'Neil "2" \\ \${x}` }, randomShare: 0.25 },
      ]),
      SPOTCHECK_DEFAULTS: '{"floor": 0.8, "evaluators": [{"name": "violence", "threshold": 4}]}',
      TRACE_LOOKBACK_HOURS: "0.5",
      SPOTCHECK_WEBHOOK_URL: "https://hooks.example/a?b=c&d=e",
      SPOTCHECK_LOGS_ENDPOINT: "https://logs.example",
      SPOTCHECK_LOGS_AUDIENCE: "https://audience.example",
    };
    const local = parseSettings({ ...REQUIRED, AZURE_AI_PROJECT_ENDPOINT: SHOP.endpoint, ...variables });
    const inAzure = parseSettings((await compile(variables)).deployed().settings);
    expect({ ...inAzure, storage: undefined, hostStorage: undefined }).toEqual(local);
  });

  test("a blank variable counts as unset", async () => {
    const optional = [...read("infra/main.bicepparam").matchAll(/readEnvironmentVariable\('(\w+)',/g)];
    const { parameters } = await compile({
      ...Object.fromEntries(optional.map(([, name]) => [name, ""])),
      ...REQUIRED,
    });
    expect(parameters).toEqual(compiled.parameters);
  });

  test("without SPOTCHECK_AGENTS the setting is blank, which leaves the agents to spotcheck.yaml", async () => {
    const { settings } = (await compile({ SPOTCHECK_AGENTS: undefined })).deployed();
    expect(settings.SPOTCHECK_AGENTS ?? "").toBe("");
  });

  test("JSON that lost its quotes to a shell stops the deployment before anything is made", async () => {
    await expect(compile({ SPOTCHECK_AGENTS: "[{name: support}]" })).rejects.toThrow(/"agents".*not a valid JSON/);
  });

  test("reading protected content turns storeContent off, unless the settings turn it on", () => {
    const stored = (changes) =>
      parseSettings(compiled.deployed({ readProtectedContent: true, ...changes }).settings).agents.map(
        (agent) => agent.storeContent,
      );
    expect(stored({ defaults: { maxTraces: 9 } })).toEqual([false, false]);
    expect(stored({ defaults: { storeContent: true } })).toEqual([true, true]);
    expect(stored({ agents: ["a", { name: "b", storeContent: true }] })).toEqual([false, true]);
  });

  test("the job and its host sign in as the app's identity, and no key opens anything", () => {
    const identity = plain.one("userAssignedIdentities");
    const { clientId } = identity.properties;
    expect(plain.one("sites").identity.userAssignedIdentities).toEqual({ [identity.id]: {} });
    expect(plain.one("sites").properties.keyVaultReferenceIdentity).toBe(identity.id);
    expect(plain.settings).toMatchObject({
      AZURE_TOKEN_CREDENTIALS: "ManagedIdentityCredential",
      AZURE_CLIENT_ID: clientId,
      AzureWebJobsStorage__credential: "managedidentity",
      AzureWebJobsStorage__clientId: clientId,
      APPLICATIONINSIGHTS_AUTHENTICATION_STRING: `ClientId=${clientId};Authorization=AAD`,
    });
    expect(plain.settings).not.toHaveProperty("AzureWebJobsStorage");
    expect(plain.one("storageAccounts").properties).toMatchObject({
      allowSharedKeyAccess: false,
      allowBlobPublicAccess: false,
    });
    expect(plain.one("components").properties.DisableLocalAuth).toBe(true);
  });

  test("the webhook stays out of the deployment history, in every template that it passes through", () => {
    const declarations = JSON.stringify(compiled.template).match(/"webhookUrl":\{"type":"\w+"/g);
    expect(new Set(declarations)).toEqual(new Set(['"webhookUrl":{"type":"securestring"']));
  });

  test("the app is Flex Consumption on Node 24 with few instances, where azd looks for it", () => {
    const { tags, properties } = plain.one("sites");
    expect(plain.one("serverfarms").sku).toEqual({ tier: "FlexConsumption", name: "FC1" });
    expect(properties.functionAppConfig).toMatchObject({
      runtime: { name: "node", version: "24" },
      scaleAndConcurrency: { instanceMemoryMB: 2048, maximumInstanceCount: 4 },
    });
    expect(read("azure.yaml")).toContain(`services:\n  ${tags["azd-service-name"]}:\n`);
  });

  test("the containers of the code and of the package exist, in an account with a valid name", () => {
    const { name, properties } = plain.one("storageAccounts");
    const { value } = plain.one("sites").properties.functionAppConfig.deployment.storage;
    const needed = [RESULTS_CONTAINER, STATE_CONTAINER, value.replace(properties.primaryEndpoints.blob, "")];
    expect(plain.all("containers").map((one) => one.name)).toEqual(needed.map((one) => `${name}/default/${one}`));
    expect(name).toMatch(/^[a-z0-9]{3,24}$/);
  });

  test("retention deletes old runs and their excerpts, and nothing else", () => {
    const [rule, ...others] = compiled.deployed({ retentionDays: 30 }).one("managementPolicies").properties
      .policy.rules;
    const { filters, actions } = rule.definition;
    const ages = (container) => (key) => filters.prefixMatch.some((start) => `${container}/${key}`.startsWith(start));
    const aged = [
      itemsKey({ agent: "runs", run: "r", window: { from: "1970-01-01T00:00Z" } }),
      dayKey("runs", "1970-01-01"),
      adhocRollups.key("runs"),
    ];
    const keys = [...aged, latestKey("runs"), statusKey("runs"), REPORT_KEY, historyRollups.key("runs")];
    expect(keys.filter(ages(RESULTS_CONTAINER))).toEqual(aged);
    expect(keys.filter(ages(STATE_CONTAINER))).toEqual([]);
    expect(actions).toEqual({ baseBlob: { delete: { daysAfterModificationGreaterThan: 30 } } });
    expect(others).toEqual([]);
  });

  test("the job logs to a resource of its own, not among the agents' traces", () => {
    const own = plain.one("components");
    expect(own.scope).toBe(plain.one("resourceGroups").id);
    expect(own.properties.WorkspaceResourceId).toBe(plain.one("workspaces").id);
    expect(plain.settings.APPLICATIONINSIGHTS_CONNECTION_STRING).toBe(own.properties.ConnectionString);
  });

  test("the deployment page names every variable and output", () => {
    const variables = [...read("infra/main.bicepparam").matchAll(/readEnvironmentVariable\('(\w+)'/g)];
    const names = [...variables.map(([, name]) => name), ...Object.keys(plain.outputs)];
    expect(names.filter((name) => !read("docs/deploy.md").includes(`\`${name}\``))).toEqual([]);
  });
});
