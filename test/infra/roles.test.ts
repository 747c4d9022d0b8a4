import { beforeAll, expect, test } from "vitest";
import { RESULTS_CONTAINER } from "../../src/storage/store.ts";
import { ROLE_ASSIGNMENT } from "../stand-ins/arm/deploy.ts";
import { aTeam, compile, describeWithBicep, SHOP } from "./deployment.ts";

const BLOB_OWNER = "b7e6dc6d-f1e8-4753-8033-0f276bb0955b";
const BLOB_READER = "2a2b9908-6ea1-4ae2-8e65-a410df84e7d1";
const QUEUE_CONTRIBUTOR = "974c5e8b-45b9-4653-ba55-5f855dd0fb88";
const TABLE_CONTRIBUTOR = "0a9a7e1f-b9d0-4cc4-a60d-0319b160aaa3";
const METRICS_PUBLISHER = "3913510d-42f4-4e42-8a64-420c390055eb";
const FOUNDRY_USER = "53ca6127-db72-4b80-b1b0-d745d6d5456d";
const LOGS_READER = "73c42c96-874c-492b-b04d-ab87d138a893";
const MONITORING_READER = "43d0d8ad-25c7-4714-9337-8ba259a9fe05";
const DATA_READER = "3b03c2da-16b3-4a49-8834-0f8130efdd3b";
const OPENAI_USER = "5e0bd9bd-7b93-4f28-af87-19fc36ad61bd";
const SECRETS_USER = "4633458b-17de-408a-b874-0445c86b69e6";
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
      ["project of shop", MONITORING_READER, SHOP.appInsightsId],
      ["project of shop", LOGS_READER, SHOP.workspace],
    ]);
  });

  test("the job gets a role on the workspace only where the workspace demands one", () => {
    const strict = aTeam("shop", { resourceRolesSuffice: false });
    expect(beyondPlain({}, [strict])).toEqual([["job", LOGS_READER, SHOP.workspace]]);
  });

  test.for([true, "DataActionsOnly"])("a workspace whose dataAuthorizationMode is %j gets the data role", (mode) => {
    expect(beyondPlain({}, [aTeam("shop", { dataAuthorizationMode: mode })])).toEqual([
      ["project of shop", DATA_READER, SHOP.workspace],
      ["job", LOGS_READER, SHOP.workspace],
      ["job", DATA_READER, SHOP.workspace],
    ]);
    expect(beyondPlain({}, [aTeam("shop", { dataAuthorizationMode: false })])).toEqual([]);
  });

  test("the role that Microsoft's starter template gave the project does not stop a first deployment", () => {
    const holding = (roleId) => {
      const properties = { principalId: "project of shop", roleDefinitionId: `/roleDefinitions/${roleId}` };
      const assignment = { id: "/theirs", type: ROLE_ASSIGNMENT, scope: SHOP.appInsightsId, properties };
      return [{ resources: [...SHOP.resources, assignment] }];
    };
    expect(beyondPlain({}, holding(LOGS_READER))).toEqual([]);
    expect(() => deployed({}, holding(MONITORING_READER))).toThrow("RoleAssignmentExists");
  });

  test("with a chat judge and no project, the job may read the traces, its one secret and its model", () => {
    const chat = { projectId: "", judgeKeyId: SHOP.secret, judgeAccountId: SHOP.account };
    expect(outside(chat)).toEqual([
      ["job", SECRETS_USER, SHOP.secret],
      ["job", OPENAI_USER, SHOP.account],
      ["job", LOGS_READER, SHOP.appInsightsId],
    ]);
    expect(outside({ ...chat, grantRolesTo: "nobody" })).toEqual([]);
  });

  test("a further source needs no project", () => {
    const bank = aTeam("bank");
    expect(beyondPlain({ furtherSources: [{ appInsightsId: bank.appInsightsId }] }, [SHOP, bank])).toEqual([
      ["job", LOGS_READER, bank.appInsightsId],
    ]);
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
      ["project of bank", MONITORING_READER, bank.appInsightsId],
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
      ["assigned", MONITORING_READER, SHOP.appInsightsId],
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
