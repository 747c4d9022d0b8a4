// Reads spotcheck.yaml and the rubrics that it names. What is wrong is reported with its line.
import { readFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { type Document, isMap, isNode, isPair, isScalar, isSeq, LineCounter, parseDocument, visit } from "yaml";
import * as z from "zod";
import { isRecord } from "../util/collections.ts";
import { errorMessage } from "../util/errors.ts";
import { type AgentEntry, type SharedKeys, sharedKeysSchema } from "./agent.ts";
import { checkAgentEntries } from "./agent-entries.ts";
import { findSettingsFile } from "./environment.ts";
import { type Locate, Problems } from "./problems.ts";

export interface SettingsFile {
  path: string;
  defaults: SharedKeys;
  agents: AgentEntry[];
  /** The rubrics' files, as they are written: from the folder of the settings file. */
  rubricFiles: string[];
  /** Gives `FILE:LINE` for a path of keys. */
  locate: Locate;
}

const topSchema = z.strictObject(
  { defaults: z.unknown().optional(), agents: z.array(z.unknown(), { error: "a list of agents" }).nullish() },
  { error: 'the keys "defaults" and "agents"' },
);

/** Line ends become LF, so that a rubric has one series on every system. It throws the cause. */
function readText(path: string): string {
  const bytes = readFileSync(path);
  const text = new TextDecoder().decode(bytes);
  if (/[\0\ufffd]/.test(text)) throw new Error("it is not UTF-8. Save it as UTF-8.");
  return text.replace(/\r\n?/g, "\n");
}

/** The slips that are behind most syntax errors, which the parser reports by their symptoms. */
const SLIPS: [RegExp, string][] = [
  [/^ *\t[\t ]*[^\s#]/, "It is indented with a tab. Use spaces."],
  [/^[ -]*\w+:[^\s/]/, "A colon needs a space after it."],
  [/[^\S \t]/, "It has a no-break space. Use plain spaces."],
  [/^```/, "Remove the Markdown fences."],
];

/** The values under these keys are text, in which `1.10` and `007` must not become `1.1` and `7`. */
const TEXT_KEYS = ["name", "match", "seed", "version", "contains", "notContains", "labels", "passingLabels"];
/** What is under these keys is passed on as it is, whatever its own keys are called. */
const OPAQUE_KEYS = ["jsonSchema", "parameters", "criterion", "examples", "prices", "floor"];

function checkScalars(document: Document, refuse: (offset: number, sentence: string) => void): void {
  visit(document, {
    Scalar(_, node, ancestors) {
      if (node.type !== "PLAIN") return;
      const { source = "", range } = node;
      const keys = ancestors.filter(isPair).map(({ key }) => String(key));
      const isUnder = (some: string[]) => keys.some((key) => some.includes(key));
      if (typeof node.value === "number" && isUnder(TEXT_KEYS) && !isUnder(OPAQUE_KEYS)) {
        // A check's version may be a number or text, and its series tells the two apart.
        if (keys.at(-1) !== "version" || String(node.value) !== source) node.value = source;
      }
      if (/^[“„‘].*[”“’]$/s.test(source)) refuse(range![0], `${source} has curly quotes. Use straight ones.`);
    },
  });
}

/** Where the deepest part of the path that exists begins. */
function findOffset(node: unknown, [key, ...rest]: PropertyKey[]): number | undefined {
  const pair = isMap(node) ? node.items.find((one) => isScalar(one.key) && String(one.key) === key) : undefined;
  const item = isSeq(node) && typeof key === "number" ? node.items[key] : undefined;
  const start = pair?.key ?? item;
  return isNode(start) ? (findOffset(pair?.value ?? item, rest) ?? start.range?.[0]) : undefined;
}

function parseYaml(path: string, text: string, problems: Problems): { value: unknown; locate: Locate } | undefined {
  const lineCounter = new LineCounter();
  const document = parseDocument(text, { lineCounter, prettyErrors: false, merge: true, logLevel: "error" });
  const findLine = (offset: number) => lineCounter.linePos(offset).line;
  const place = (offset: number) => `${path}:${findLine(offset)}`;
  // Later errors mostly follow from the first.
  const [error] = [...document.errors, ...document.warnings];
  if (error) {
    const line = text.split("\n")[findLine(error.pos[0]) - 1] ?? "";
    const cause = error.code === "MULTIPLE_DOCS" ? "A second document begins here." : `${error.message}.`;
    problems.add(`${place(error.pos[0])}: ${SLIPS.find(([slip]) => slip.test(line))?.[1] ?? cause}`);
    return undefined;
  }
  checkScalars(document, (offset, sentence) => problems.add(`${place(offset)}: ${sentence}`));
  // The copy through JSON refuses an alias that holds itself, and gives each use of an alias its own object.
  const value: unknown = JSON.parse(JSON.stringify(document.toJS() ?? {}));
  return { value, locate: (keys) => place(findOffset(document.contents, keys) ?? 0) };
}

/** Replaces each `criteria: { file }` in the keys of `defaults` or of an agent with the file's text. */
function inlineRubrics(keys: unknown, at: PropertyKey[], file: SettingsFile, problems: Problems): void {
  const evaluators: unknown[] = isRecord(keys) && Array.isArray(keys.evaluators) ? keys.evaluators : [];
  evaluators.forEach((evaluator, index) => {
    if (!isRecord(evaluator) || !isRecord(evaluator.criteria)) return;
    const { file: name, ...others } = evaluator.criteria;
    if (typeof name !== "string" || Object.keys(others).length > 0) return;
    const path = name.replaceAll("\\", "/");
    file.rubricFiles.push(path);
    try {
      evaluator.criteria = readText(resolve(dirname(file.path), path));
    } catch (error) {
      const place = file.locate([...at, "evaluators", index, "criteria"]);
      problems.add(`${place}: The rubric ${name} cannot be read: ${errorMessage(error)}`);
      evaluator.criteria = name;
    }
  });
}

/** Returns `undefined` if the file cannot be read or parsed. Either way, `problems` gets all that is wrong. */
export function readSettingsFile(path: string, problems: Problems): SettingsFile | undefined {
  let parsed: ReturnType<typeof parseYaml>;
  try {
    parsed = parseYaml(path, readText(path), problems);
  } catch (error) {
    problems.add(`${path} cannot be read: ${errorMessage(error).split("\n")[0]}`);
  }
  if (!parsed) return undefined;
  const { value, locate } = parsed;
  const top = problems.check("", value, topSchema, Object.keys(topSchema.shape), locate);
  if (!top) return undefined;
  const [defaults, agents] = [top.defaults ?? {}, top.agents ?? []];
  const file: SettingsFile = { path, defaults: {}, agents: [], rubricFiles: [], locate };
  inlineRubrics(defaults, ["defaults"], file, problems);
  agents.forEach((agent, index) => inlineRubrics(agent, ["agents", index], file, problems));
  const sharedKeys = Object.keys(sharedKeysSchema.shape);
  return {
    ...file,
    defaults:
      problems.check("defaults", defaults, sharedKeysSchema, sharedKeys, (keys) => locate(["defaults", ...keys])) ?? {},
    agents: checkAgentEntries("agents", agents, problems, (keys) => locate(["agents", ...keys])),
  };
}

/** Reads the file by itself, as packaging does before any app setting is known. It throws all that is wrong. */
export function loadSettingsFile(given: string | undefined): SettingsFile | undefined {
  const [path, problems] = [findSettingsFile(given?.trim()), new Problems()];
  const file = path === undefined ? undefined : readSettingsFile(path, problems);
  problems.throwIfAny();
  return file;
}
