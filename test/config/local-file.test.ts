import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readLocalSettings } from "../../src/config/environment.ts";
import { scratchFolder } from "../support/scratch.ts";

function read(content) {
  const path = join(scratchFolder(), "local.settings.json");
  writeFileSync(path, content);
  return readLocalSettings(path);
}

test("a mark, comments, trailing commas and values that are not strings are read", () => {
  const text = '\uFEFF{ // mine\r\n"Values": { "A": "å", "B": { "maxTraces": 5 }, "C": 2, "D": null, }, }';
  expect(read(text)).toEqual({ A: "å", B: '{"maxTraces":5}', C: "2" });
});

test.for([
  ['{ "Values": { "A" "b" } }', /local.settings.json could not be read as JSON.*1:19/],
  [Buffer.from("\uFEFF{}", "utf16le"), /UTF-8/],
  ['{ "AGENT_ID": "support" }', /no "Values" object/],
  ['{ "IsEncrypted": true, "Values": {} }', /is encrypted/],
])("%j is refused with the cause", ([content, message]) => {
  expect(() => read(content)).toThrow(message);
});
