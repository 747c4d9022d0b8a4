// Compiles infra/ as azd and az do, from environment variables, and works out what it would make.
import { execFile, spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { describe } from "vitest";
import { deploy } from "../stand-ins/arm/deploy.ts";

const PARAMETERS = fileURLToPath(new URL("../../infra/main.bicepparam", import.meta.url));
const SUBSCRIPTION = "11111111-1111-1111-1111-111111111111";

const hasBicep = spawnSync("bicep", ["--version"]).status === 0;
if (!hasBicep && process.env.REQUIRE_BICEP) throw new Error("REQUIRE_BICEP is set, but `bicep` does not run");

export function describeWithBicep(name, tests) {
  if (hasBicep) return describe(name, tests);
  console.warn(`Skipped the tests of ${name}: there is no \`bicep\` on PATH. .ci/run installs one.`);
  return describe.skip(name, tests);
}

/** A team's existing resources, each in another resource group of another subscription. */
export function aTeam(name, { resourceRolesSuffice = true, identity, dataAuthorizationMode } = {}) {
  const under = (group) => `/subscriptions/subscription-of-${name}/resourceGroups/${name}-${group}/providers`;
  const account = `${under("ai")}/Microsoft.CognitiveServices/accounts/${name}`;
  const projectId = `${account}/projects/main`;
  const appInsightsId = `${under("apps")}/microsoft.insights/components/${name}`;
  const workspace = `${under("logs")}/Microsoft.OperationalInsights/workspaces/${name}`;
  const endpoint = `https://${name}.services.ai.azure.com/api/projects/main`;
  const secret = `${under("keys")}/Microsoft.KeyVault/vaults/${name}/secrets/judge-key`;
  const connectionString = `InstrumentationKey=key-of-${name};IngestionEndpoint=https://${name}.example/`;
  const features = {
    dataAuthorizationMode,
    ...(resourceRolesSuffice && { enableLogAccessUsingOnlyResourcePermissions: true }),
  };
  const resources = [
    { id: account },
    { id: secret },
    {
      id: projectId,
      identity: identity ?? { type: "SystemAssigned", principalId: `project of ${name}` },
      properties: { endpoints: { "AI Foundry API": endpoint } },
    },
    { id: appInsightsId, properties: { WorkspaceResourceId: workspace, ConnectionString: connectionString } },
    { id: workspace, properties: { features } },
  ];
  return { account, secret, projectId, appInsightsId, workspace, endpoint, resources };
}

export const SHOP = aTeam("shop");

export const REQUIRED = {
  AZURE_LOCATION: "swedencentral",
  AZURE_AI_PROJECT_ID: SHOP.projectId,
  APPINSIGHTS_RESOURCE_ID: SHOP.appInsightsId,
  AZURE_AI_MODEL_DEPLOYMENT_NAME: "judge",
  SPOTCHECK_AGENTS: "support:3, billing",
};

export async function compile(variables = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("DEPLOY_"));
  const { stdout } = await promisify(execFile)("bicep", ["build-params", "--no-restore", "--stdout", PARAMETERS], {
    env: { ...Object.fromEntries(inherited), DOTNET_CLI_TELEMETRY_OPTOUT: "1", ...REQUIRED, ...variables },
  });
  const { templateJson, parametersJson } = JSON.parse(stdout);
  const template = JSON.parse(templateJson);
  const { parameters } = JSON.parse(parametersJson);

  /** `changes` replace parameters, which spares a second compilation. */
  function deployed(changes = {}, teams = [SHOP]) {
    const changed = Object.fromEntries(Object.entries(changes).map(([name, value]) => [name, { value }]));
    const existing = teams.flatMap((team) => team.resources);
    const { resources, outputs } = deploy(
      template,
      { ...parameters, ...changed },
      { subscriptionId: SUBSCRIPTION, existing },
    );
    const all = (kind) => resources.filter(({ type }) => type.endsWith(`/${kind}`));
    const [app] = all("sites");
    const settings = Object.fromEntries(app.properties.siteConfig.appSettings.map(({ name, value }) => [name, value]));
    return { all, one: (kind) => all(kind)[0], settings, outputs };
  }
  return { template, parameters, deployed };
}
