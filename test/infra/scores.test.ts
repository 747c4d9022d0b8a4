import { readFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { parseSettings } from "../../src/config/settings.ts";
import { compile, describeWithBicep, SHOP } from "./deployment.ts";

const METRICS_PUBLISHER = "3913510d-42f4-4e42-8a64-420c390055eb";
const findRoles = (made) =>
  made
    .all("roleAssignments")
    .filter(
      ({ scope, properties }) =>
        scope === SHOP.appInsightsId && properties.roleDefinitionId.endsWith(METRICS_PUBLISHER),
    );

describeWithBicep("writing scores", () => {
  let deployed;
  beforeAll(async () => ({ deployed } = await compile({ DEPLOY_WRITE_SCORES: "true" })));

  test("the switch gives the app the connection string, the role and the workbook", () => {
    const made = deployed();
    expect(parseSettings(made.settings).scores).toMatchObject({ instrumentationKey: "key-of-shop", needsToken: true });
    expect(findRoles(made)).toMatchObject([{ properties: { principalId: made.outputs.JOB_PRINCIPAL_ID.value } }]);
    const { sourceId, serializedData } = made.one("workbooks").properties;
    expect(sourceId).toBe(SHOP.appInsightsId.toLowerCase());
    expect(JSON.parse(serializedData)).toEqual(JSON.parse(readFileSync("infra/workbook.json", "utf8")));
    expect(findRoles(deployed({ grantRolesTo: "nobody" }))).toEqual([]);
  });

  test("without it there is none of them", () => {
    const made = deployed({ writeScores: false });
    expect([...findRoles(made), ...made.all("workbooks")]).toEqual([]);
    expect(made.settings).not.toHaveProperty("SPOTCHECK_SCORES_CONNECTION_STRING");
  });
});
