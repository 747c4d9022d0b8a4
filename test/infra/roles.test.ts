import { beforeAll, expect, test } from "vitest";
import { RESULTS_CONTAINER } from "../../src/storage/store.ts";
import { aTeam, compile, describeWithBicep, SHOP } from "./deployment.ts";

const BLOB_OWNER = "b7e6dc6d-f1e8-4753-8033-0f276bb0955b";
const BLOB_READER = "2a2b9908-6ea1-4ae2-8e65-a410df84e7d1";
const QUEUE_CONTRIBUTOR = "974c5e8b-45b9-4653-ba55-5f855dd0fb88";
const TABLE_CONTRIBUTOR = "0a9a7e1f-b9d0-4cc4-a60d-0319b160aaa3";
const METRICS_PUBLISHER = "3913510d-42f4-4e42-8a64-420c390055eb";
const FOUNDRY_USER = "53ca6127-db72-4b80-b1b0-d745d6d5456d";
const LOGS_READER = "73c42c96-874c-492b-b04d-ab87d138a893";
const PRIVILEGED_READER = "dbc9c667-e97f-4491-aee6-90b9cf960190";

/** Every assignment, as [who, role, scope]. */
function listGrants(deployed) {
  const job = deployed.one("userAssignedIdentities").properties.principalId;
  return deployed
    .all("roleAssignments")
    .map(({ scope, properties: { principalId, roleDefinitionId } }) => [
      principalId === job ? "job" : principalId,
      roleDefinitionId.split("/").pop(),
      scope,
    ]);
}

describeWithBicep("the roles", () => {
  let deployed;
  beforeAll(async () => ({ deployed } = await compile({ AZURE_PRINCIPAL_ID: "deployer" })));

  const outside = (changes, teams) => listGrants(deployed(changes, teams)).filter(([, , at]) => !at.includes("/rg-"));
  const beyondPlain = (changes, teams) => {
    const plain = listGrants(deployed()).map(String);
    return listGrants(deployed(changes, teams)).filter((grant) => !plain.includes(String(grant)));
  };

  test("each identity gets these roles, on these resources, and no more", () => {
    const storage = deployed().one("storageAccounts").id;
    expect(listGrants(deployed())).toEqual([
      ["job", BLOB_OWNER, storage],
      ["job", QUEUE_CONTRIBUTOR, storage],
      ["job", TABLE_CONTRIBUTOR, storage],
      ["deployer", BLOB_READER, `${storage}/blobServices/default/containers/${RESULTS_CONTAINER}`],
      ["job", METRICS_PUBLISHER, deployed().one("components").id],
      ["job", FOUNDRY_USER, SHOP.account],
      ["job", LOGS_READER, SHOP.appInsightsId],
      ["project of shop", LOGS_READER, SHOP.appInsightsId],
      ["project of shop", LOGS_READER, SHOP.workspace],
    ]);
  });

  test("the job gets a role on the workspace only where the workspace demands one", () => {
    const strict = aTeam("shop", { resourceRolesSuffice: false });
    expect(beyondPlain({}, [strict])).toEqual([["job", LOGS_READER, SHOP.workspace]]);
  });

  test("protected content is opened to the job and the project only on request", () => {
    expect(beyondPlain({ readProtectedContent: true })).toEqual([
      ["job", PRIVILEGED_READER, SHOP.appInsightsId],
      ["project of shop", PRIVILEGED_READER, SHOP.appInsightsId],
      ["project of shop", PRIVILEGED_READER, SHOP.workspace],
    ]);
  });

  test("a further source gets the same roles, and no project may read another's traces", async () => {
    const bank = aTeam("bank");
    const sources = [bank, SHOP].map(({ projectId, appInsightsId }) => ({ projectId, appInsightsId }));
    const { parameters } = await compile({ DEPLOY_FURTHER_SOURCES: JSON.stringify(sources) });
    expect(beyondPlain({ furtherSources: parameters.furtherSources.value }, [SHOP, bank])).toEqual([
      ["job", FOUNDRY_USER, bank.account],
      ["job", LOGS_READER, bank.appInsightsId],
      ["project of bank", LOGS_READER, bank.appInsightsId],
      ["project of bank", LOGS_READER, bank.workspace],
    ]);
  });

  test("no role is assigned twice, which Azure refuses, however an id is spelt", () => {
    const again = { projectId: SHOP.projectId.toUpperCase(), appInsightsId: SHOP.appInsightsId.toUpperCase() };
    const changes = { furtherSources: [again], resultReaders: ["deployer", "deployer"] };
    expect(listGrants(deployed(changes))).toEqual(listGrants(deployed()));
  });

  test("a project with a user-assigned identity gets its roles too", () => {
    const identity = { type: "UserAssigned", userAssignedIdentities: { "/an/identity": { principalId: "assigned" } } };
    expect(beyondPlain({}, [aTeam("shop", { identity })])).toEqual([
      ["assigned", LOGS_READER, SHOP.appInsightsId],
      ["assigned", LOGS_READER, SHOP.workspace],
    ]);
  });

  test("roles on existing resources can be left to their owners", () => {
    expect(outside({ grantRolesTo: "job" })).toEqual([
      ["job", FOUNDRY_USER, SHOP.account],
      ["job", LOGS_READER, SHOP.appInsightsId],
    ]);
    expect(outside({ grantRolesTo: "nobody" })).toEqual([]);
  });
});
