import type * as z from "zod";
import { isRecord } from "../util/collections.ts";
import { errorMessage, UsageError } from "../util/errors.ts";
import { suggestion } from "../util/suggest.ts";
import { agentEntrySchema, matchSchema } from "./agent.ts";
import { checkKeysSchema } from "./check-schema.ts";
import { redactionSchema } from "./redaction.ts";

const MAX_SHOWN = 200;

function shown(value: unknown): string {
  if (value === undefined) return "missing";
  const json = JSON.stringify(value);
  return json.length > MAX_SHOWN ? `${json.slice(0, MAX_SHOWN)}…` : json;
}

function valueAt(value: unknown, path: PropertyKey[]): unknown {
  return path.reduce((at, key) => (isRecord(at) || Array.isArray(at) ? (Reflect.get(at, key) as unknown) : at), value);
}

const NESTED_KEYS = new Map<unknown, z.ZodObject>([
  ["match", matchSchema],
  ["checks", checkKeysSchema],
  ["redact", redactionSchema],
]);

function describe(setting: string, value: unknown, issue: z.core.$ZodIssue, keys: string[]): string {
  const path = issue.path.map((key) => (typeof key === "number" ? `[${key}]` : `.${String(key)}`)).join("");
  const where = setting ? setting + path : path.slice(1) || "The file";
  // The likely mistake here is to give the URL itself, which is a secret.
  const given = issue.path.at(-1) === "webhookSetting" ? "not a name" : shown(valueAt(value, issue.path));
  const found = `${where} is ${given}.`;
  // An evaluator's schema writes whole sentences of its own.
  if (issue.path[0] === "evaluators" && issue.path.length > 1) return `${found} ${issue.message}`;
  if (issue.code !== "unrecognized_keys") return `${found} Allowed: ${issue.message}.`;
  const nested = NESTED_KEYS.get(issue.path[0]);
  const known = nested ? Object.keys(nested.shape) : keys;
  const unknown = issue.keys.map((key) => `${where} has the unknown key ${shown(key)}.${suggestion(key, known)}`);
  return `${unknown.join(" ")} Allowed: ${known.join(", ")}.`;
}

/** Gives the file and line of a path of keys. */
export type Locate = (keys: PropertyKey[]) => string;

/** Gathers all that is wrong with the settings, so that one message names it all. */
export class Problems {
  readonly #sentences = new Set<string>();

  add(sentence: string): void {
    this.#sentences.add(sentence);
  }

  refuse(setting: string, value: unknown, allowed: string): void {
    this.add(`${setting} is ${shown(value)}. Allowed: ${allowed}.`);
  }

  check<T>(
    setting: string,
    value: unknown,
    schema: z.ZodType<T>,
    keys = Object.keys(agentEntrySchema.shape),
    locate?: Locate,
  ): T | undefined {
    const parsed = schema.safeParse(value);
    for (const issue of parsed.error?.issues ?? []) {
      const place = locate?.([...issue.path, ...(issue.code === "unrecognized_keys" ? issue.keys : [])]);
      this.add((place ? `${place}: ` : "") + describe(setting, value, issue, keys));
    }
    return parsed.data;
  }

  json(setting: string, text: string): unknown {
    try {
      return JSON.parse(text);
    } catch (error) {
      this.refuse(setting, text, `valid JSON (${errorMessage(error)})`);
      return undefined;
    }
  }

  throwIfAny(): void {
    if (this.#sentences.size > 0) throw new UsageError([...this.#sentences].join("\n"));
  }
}
