import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { renderSettingsPage } from "../../scripts/write-schemas.ts";
import { sharedKeysSchema } from "../../src/config/agent.ts";
import { DEFAULT_SCHEDULE, readLocalSettings, SETTING_NAMES } from "../../src/config/environment.ts";
import { parseSettings } from "../../src/config/settings.ts";
import { scratchFolder } from "../support/scratch.ts";

const page = readFileSync("docs/reference/settings.md", "utf8");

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

test("its table of keys is current (npm run schemas)", async () => {
  expect(page).toBe(await renderSettingsPage());
});

test("the examples parse", () => {
  const [, yaml] = /```yaml\n(.*?)```/s.exec(page);
  const folder = scratchFolder();
  writeFileSync(join(folder, "spotcheck.yaml"), yaml);
  writeFileSync(join(folder, "tone.md"), "Is polite.");
  expect(parseSettings({ SPOTCHECK_CONFIG: join(folder, "spotcheck.yaml") }).agents).toHaveLength(3);
  expect(parseSettings(readLocalSettings("examples/settings.json")).agents).toHaveLength(2);
});
