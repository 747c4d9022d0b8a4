import { beforeAll, expect, test } from "vitest";
import { parseSettings } from "../../src/config/settings.ts";
import { compile, describeWithBicep } from "./deployment.ts";

const HOOK = "https://hooks.example/billing";

describeWithBicep("the served report", () => {
  let compiled;
  beforeAll(async () => {
    compiled = await compile({
      SPOTCHECK_WEB: "true",
      DEPLOY_WEB_CLIENT_ID: "client",
      SPOTCHECK_AGENTS: JSON.stringify([{ name: "billing", webhookSetting: "BILLING_WEBHOOK" }]),
      DEPLOY_WEBHOOKS: JSON.stringify({ BILLING_WEBHOOK: HOOK }),
    });
  });

  test.for([{ web: false }, { webClientId: "" }])("has no route with %o", (changes) => {
    const { settings, all } = compiled.deployed(changes);
    expect(settings).not.toHaveProperty("SPOTCHECK_WEB");
    expect(all("config")).toEqual([]);
  });

  test("requires sign-in on every path, with an identity of its own in place of a secret", () => {
    const { settings, one, all, outputs } = compiled.deployed();
    expect(settings.SPOTCHECK_WEB).toBe("true");
    expect(parseSettings(settings).webUrl).toBe(outputs.WEB_URL.value);
    const { platform, globalValidation, identityProviders } = one("config").properties;
    expect(one("config").id).toBe(`${one("sites").id}/config/authsettingsV2`);
    expect([platform.enabled, globalValidation.requireAuthentication]).toEqual([true, true]);
    expect(globalValidation).not.toHaveProperty("excludedPaths");

    const { registration } = identityProviders.azureActiveDirectory;
    expect(registration).toMatchObject({ clientId: "client", openIdIssuer: "https://login.example/tenant/v2.0" });
    const [job, own] = all("userAssignedIdentities");
    expect(Object.keys(one("sites").identity.userAssignedIdentities)).toEqual([job.id, own.id]);
    expect(settings[registration.clientSecretSettingName]).toBe(own.properties.clientId);
    expect(settings.AZURE_CLIENT_ID).toBe(job.properties.clientId);
    expect(outputs.WEB_PRINCIPAL_ID.value).toBe(own.properties.principalId);
    expect(all("roleAssignments").map(({ properties }) => properties.principalId)).not.toContain(
      own.properties.principalId,
    );
  });

  test("an agent's own webhook reaches the app as a secure parameter", () => {
    expect(compiled.template.parameters.agentWebhooks.type).toBe("secureObject");
    expect(parseSettings(compiled.deployed().settings).agentWebhooks).toEqual(new Map([["BILLING_WEBHOOK", HOOK]]));
  });
});
