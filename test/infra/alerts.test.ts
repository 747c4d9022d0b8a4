// test/system/deployment/ runs the same rules over what the built app logs.
import { beforeAll, expect, test } from "vitest";
import { logLine } from "../../src/util/log.ts";
import { evaluateRule, toMinutes, findRule } from "./alert-rules.ts";
import { compile, describeWithBicep } from "./deployment.ts";

const TICK = logLine({ event: "tick_done", message: "Done." });
const ALERT = logLine({ event: "alert", agent: "support", message: 'The "rate" fell.' });
const NOISE = [
  "Executed 'Functions.tick' (Succeeded)",
  '{"app":"spotcheck", cut short',
  logLine({ event: "problem", agent: "alert", message: `${TICK} ${ALERT}` }),
].map((line) => [1, line]);

describeWithBicep("the alert rules", () => {
  let deployed;
  beforeAll(async () => ({ deployed } = await compile({ DEPLOY_ALERT_EMAIL: "team@example.com" })));

  test("an alert of Spotcheck's fires its rule, with the agent and the text as dimensions", () => {
    const rule = findRule(deployed(), "-alert");
    const { fires, rows, columns } = evaluateRule(rule, [...NOISE, [20, ALERT]]);
    expect(fires).toBe(true);
    expect(rows).toMatchObject([{ agent: "support", text: 'The "rate" fell.' }]);
    for (const { name } of rule.criteria.allOf[0].dimensions) expect(columns).toContainEqual({ name, type: "string" });
    expect(evaluateRule(rule, [...NOISE, [1, TICK]]).fires).toBe(false);
  });

  test.each([
    ["0 */15 * * * *", 45],
    ["0 * * * * *", 15],
    ["0 */25 * * * *", 75],
    ["0 5 * * * *", 180],
    ["0 0,10 * * * *", 180],
    ["0  0  */3 * * *", 540],
    ["0 */10 9-17 * * *", 2880],
    ["0 30 2 * * *", 2880],
  ])("on the schedule %s, silence fires its rule after %i minutes", (schedule, minutes) => {
    const rule = findRule(deployed({ schedule }), "-silent");
    expect(evaluateRule(rule, [[minutes - 1, TICK]]).fires).toBe(false);
    expect(evaluateRule(rule, [...NOISE, [minutes + 1, TICK]]).fires).toBe(true);
    expect([15, 30, 45, 60, 180, 360, 1440, 2880]).toContain(toMinutes(rule.windowSize));
  });

  test("a schedule that rests at weekends raises no false alarm", () => {
    expect(evaluateRule(findRule(deployed({ schedule: "0 0 * * * 1-5" }), "-silent"), []).fires).toBe(false);
  });

  test("both rules watch the job's own logs and mail the address, if there is one", () => {
    const group = deployed().one("actionGroups");
    const expected = { scopes: [deployed().one("components").id], actions: { actionGroups: [group.id] } };
    expect(deployed().all("scheduledQueryRules")).toMatchObject([{ properties: expected }, { properties: expected }]);
    expect(group.properties.emailReceivers).toMatchObject([{ emailAddress: "team@example.com" }]);
    expect(deployed({ alertEmail: "" }).one("actionGroups").properties.emailReceivers).toEqual([]);
  });
});
