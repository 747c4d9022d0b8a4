import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { sharedKeysSchema } from "../../src/config/agent.ts";
import { DEFAULT_SCHEDULE, readLocalSettings, SETTING_NAMES } from "../../src/config/environment.ts";
import { parseSettings } from "../../src/config/settings.ts";

const page = readFileSync("docs/settings.md", "utf8");
const agentWith = (keys) => parseSettings({ AGENT_ID: "a", SPOTCHECK_DEFAULTS: JSON.stringify(keys) }).agents[0];

function rowsUnder(heading) {
  const section = page.split("\n## ").find((text) => text.startsWith(heading));
  const lines = section.split("\n").filter((line) => line.startsWith("| `"));
  return lines.map((line) =>
    line
      .split("|")
      .slice(1, -1)
      .map((cell) => cell.trim().replaceAll("`", "")),
  );
}

test("the page lists every setting and key, and no other", () => {
  const listed = (heading) =>
    rowsUnder(heading)
      .map(([name]) => name)
      .toSorted();
  expect(listed("App settings")).toEqual(SETTING_NAMES.toSorted());
  expect(listed("Keys")).toEqual(Object.keys(sharedKeysSchema.shape).toSorted());
  expect(page).toContain(DEFAULT_SCHEDULE);
});

test.for(rowsUnder("Keys"))("%s has the default %s", ([key, given]) => {
  expect(agentWith({})[key]).toEqual(given === "none" ? undefined : agentWith({ [key]: JSON.parse(given) })[key]);
});

test.for(rowsUnder("Keys").filter(([, , allowed]) => /^[\d.]+ to/.test(allowed)))(
  "%s has the range that the page gives",
  ([key, , allowed]) => {
    expect(() => agentWith({ [key]: -1 })).toThrow(`from ${allowed}.`);
  },
);

test("the examples parse", () => {
  const [, SPOTCHECK_AGENTS] = /```json\n(.*?)```/s.exec(page);
  expect(parseSettings({ SPOTCHECK_AGENTS }).agents).toHaveLength(3);
  expect(parseSettings(readLocalSettings("examples/settings.json")).agents).toHaveLength(2);
});
