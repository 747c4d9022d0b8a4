import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Validator } from "@cfworker/json-schema";
import { describe, expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { parseSettings } from "../../src/config/settings.ts";
import { createSpotcheck } from "../../src/index.ts";
import { runCli, toOtlpLines } from "../support/cli.ts";
import { scratchFolder } from "../support/scratch.ts";
import { agentSpans } from "../traces/logs/support.ts";

const FILE = `defaults:
  maxTraces: 20
agents:
  - billing:3
  - name: support
    maxTraces: 5
    evaluators:
      - task_adherence
      - type: rubric
        name: tone
        criteria: { file: rubrics/tone.md }
`;
const RUBRIC = "Is polite.\nNames the café.\n";

const validator = new Validator(JSON.parse(readFileSync("schemas/spotcheck.schema.json", "utf8")), "2020-12");

/** Works in a new folder that holds these files. */
function workIn(files) {
  const [before, folder] = [process.cwd(), scratchFolder()];
  process.chdir(folder);
  onTestFinished(() => process.chdir(before));
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(path, text);
  }
}

function readAgents(text, env = {}, rubric = RUBRIC) {
  workIn({ "spotcheck.yaml": text, "rubrics/tone.md": rubric });
  return parseSettings(env).agents;
}

describe("a settings file", () => {
  const criteria = RUBRIC.trim();
  const asAppSettings = parseSettings({
    SPOTCHECK_DEFAULTS: '{"maxTraces": 20}',
    SPOTCHECK_AGENTS: JSON.stringify([
      "billing:3",
      { name: "support", maxTraces: 5, evaluators: ["task_adherence", { type: "rubric", name: "tone", criteria }] },
    ]),
  }).agents;

  test.each([
    ["plain", (text) => text],
    ["with a byte order mark and CRLF", (text) => `\ufeff${text.replaceAll("\n", "\r\n")}`],
    ["with CR alone", (text) => text.replaceAll("\n", "\r")],
    ["with tabs after colons", (text) => text.replaceAll(": ", ":\t")],
    ["with a Windows path", (text) => text.replace("rubrics/", ".\\rubrics\\")],
  ])("gives what the same app settings give: %s", (_, save) => {
    expect(readAgents(save(FILE), {}, save(RUBRIC))).toEqual(asAppSettings);
  });

  test("keeps text that looks like a number", () => {
    const [agent] = readAgents("agents:\n  - name: 007\n    seed: 1.50\n    match: { attributes: { release: 1.10 } }");
    expect(agent).toMatchObject({ name: "007", seed: "1.50", match: { attributes: { release: "1.10" } } });
  });

  test("may share keys through an anchor, and may be empty", () => {
    const text = "agents:\n  - &a { name: a, maxTraces: 3 }\n  - <<: *a\n    name: b";
    expect(readAgents(text)[1]).toMatchObject({ name: "b", maxTraces: 3 });
    expect(readAgents("# Nothing yet\ndefaults:\n")).toEqual([]);
  });

  test.each([
    [FILE.replace("maxTraces: 5", "maxTraces: five"), /yaml:6: agents\[1\].maxTraces is "five". Allowed: a whole/],
    [FILE.replace("maxTraces: 5", "maxTrace: 5"), /yaml:6: .* unknown key "maxTrace". Did you mean "?maxTraces/],
    [FILE.replace("task_adherence", "task_adherance"), /yaml:8: .*not a built-in evaluator/],
    [FILE.replace("agents:", "agent:"), /yaml:3: The file has the unknown key "agent"/],
    [FILE.replace("  maxTraces: 20", "\tmaxTraces: 20"), /yaml:2: It is indented with a tab/],
    [FILE.replace("maxTraces: 5", "maxTraces:5"), /yaml:6: A colon needs a space/],
    [FILE.replace(": 5", ":\u00a05"), /yaml:6: It has a no-break space/],
    [`\`\`\`yaml\n${FILE}\`\`\``, /yaml:1: Remove the Markdown fences/],
    [FILE.replace("billing:3", "“billing”"), /yaml:4: “billing” has curly quotes/],
    [FILE.replace("billing:3", "Support"), /yaml:5: agents has the name "support" twice/],
    [FILE.replace("tone.md", "gone.md"), /yaml:11: The rubric rubrics\/gone.md cannot be read/],
    [`${FILE}defaults: {}\n`, /yaml:12: Map keys must be unique/],
    [`${FILE}---\nagents: [a]\n`, /yaml:12: A second document/],
    ["agents: &a [*a]", /spotcheck.yaml cannot be read: .*circular/],
    [Buffer.from(`\ufeff${FILE}`, "utf16le"), /spotcheck.yaml cannot be read: it is not UTF-8/],
  ])("is refused with the line and the cause: %#", (text, message) => {
    expect(() => readAgents(text)).toThrow(message);
  });

  test("fits the published schema, which refuses a misspelt key", () => {
    const [, documented] = /```yaml\n(.*?)```/s.exec(readFileSync("docs/reference/settings.md", "utf8"));
    for (const text of [FILE, documented]) expect(validator.validate(parse(text)).errors).toEqual([]);
    for (const slip of ["maxTraces", "task_adherence", "file"])
      expect(validator.validate(parse(FILE.replace(slip, `${slip}x`))).valid).toBe(false);
  });
});

describe("app settings", () => {
  test("win over the file, key by key, and choose the agents", () => {
    expect(readAgents(FILE, { SPOTCHECK_DEFAULTS: '{"maxTraces": 7}' }).map((one) => one.maxTraces)).toEqual([7, 7]);
    expect(readAgents(FILE, { SPOTCHECK_AGENTS: "support:2, other" })).toMatchObject([
      { name: "support", match: { id: "support:2" }, maxTraces: 5, evaluators: [{}, { name: "tone" }] },
      { name: "other", maxTraces: 20 },
    ]);
  });

  test("that name a service leave an agent its own", () => {
    const text = "defaults: { judgeModel: usual }\nagents: [a, { name: b, judgeModel: own }]";
    const chat = { SPOTCHECK_JUDGE_URL: "http://127.0.0.1:9/v1", SPOTCHECK_JUDGE_MODEL: "set" };
    expect(readAgents(text, chat).map((one) => one.chatModel)).toEqual(["set", "own"]);
    expect(readAgents(text, { AZURE_AI_MODEL_DEPLOYMENT_NAME: "set" }).map((one) => one.judgeModel)).toEqual([
      "set",
      "own",
    ]);
  });
});

test("--config, SPOTCHECK_CONFIG and the library name another file, whose rubrics lie beside it", async () => {
  workIn({ "prod/a.yaml": FILE, "prod/rubrics/tone.md": RUBRIC, "t.jsonl": toOtlpLines(agentSpans(30)) });
  const args = ["sample", "--traces", "t.jsonl", "--agent", "support", "--json"];
  const countPicks = async (flags, env) => (await runCli([...args, ...flags], { env })).json[0].picks.length;
  expect(await countPicks(["--config", "prod/a.yaml"])).toBe(5);
  expect(await countPicks([], { SPOTCHECK_CONFIG: "prod/a.yaml" })).toBe(5);
  expect(await countPicks(["--config", "none"], { SPOTCHECK_CONFIG: "prod/a.yaml" })).toBe(30);
  const library = createSpotcheck({ env: {}, config: "prod/a.yaml" });
  expect((await library.sample({ traces: ["t.jsonl"], agent: ["support"] }))[0].picks).toHaveLength(5);
  expect(await runCli([...args, "--config", "b.yaml"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("b.yaml cannot be read"),
  });
});

test("the doctor says where each value came from, and shows no secret", async () => {
  const local = { SPOTCHECK_DEFAULTS: '{"maxTraces": 7}' };
  workIn({
    "spotcheck.yaml": FILE,
    "rubrics/tone.md": RUBRIC,
    "local.settings.json": JSON.stringify({ Values: local }),
  });
  const env = { ...local, SPOTCHECK_AGENTS: "support", SPOTCHECK_WEBHOOK_URL: "http://127.0.0.1:9/hush" };
  const { stdout } = await runCli(["doctor"], { env });
  expect(stdout).toContain("maxTraces is 7, from SPOTCHECK_DEFAULTS, over spotcheck.yaml:2 and spotcheck.yaml:6");
  expect(stdout).toMatch(/evaluators is .*, from spotcheck.yaml:7\n/);
  expect(stdout).toContain("From local.settings.json: SPOTCHECK_DEFAULTS.");
  expect(stdout).toContain("From the environment: SPOTCHECK_AGENTS, SPOTCHECK_WEBHOOK_URL.");
  expect(stdout).toContain("are not watched: billing.");
  expect(stdout).not.toContain("hush");
});
