// Builds the body of a chat request, and chooses a plainer one when the endpoint refuses it.
import * as z from "zod";
import { defineDocument } from "../../model/document.ts";
import { digest } from "../../util/digest.ts";
import type { ServiceError } from "../../util/errors.ts";
import { OUTPUT_TOKENS } from "./checkpoint.ts";

export interface Prompt {
  system: string;
  user: string;
  /** How much of the start of `user` other prompts share, and a provider should therefore cache. */
  sharedChars?: number;
  /** The JSON Schema of the answer, and its name. */
  schema: Record<string, unknown>;
  schemaName: string;
  serviceTier?: string;
}

/** Providers bill the schema as a part of the prompt. */
export const promptBytes = ({ system, user, schema }: Prompt): number =>
  Buffer.byteLength(system + user + JSON.stringify(schema));

/** What an endpoint accepts. It is stored, so that each refusal is met only once. */
export const capabilitiesSchema = z.object({
  format: z.literal(1).default(1),
  responseFormat: z.enum(["json_schema", "json_object", "text"]).default("json_schema"),
  /** It takes `maxItems` and `maxLength` in a schema. */
  schemaLimits: z.boolean().default(true),
  temperature: z.boolean().default(true),
  systemRole: z.boolean().default(true),
  // Ollama ignores the newer name in silence, while a model that wants it says so. So the older one is tried first.
  tokenLimit: z.enum(["max_tokens", "max_completion_tokens"]).default("max_tokens"),
  /** The endpoint has answered a prompt of about this many bytes, so its rate limit has room for one. */
  longestPrompt: z.number().default(0),
  /** Set once the endpoint has billed a write to its cache, and false if it then refused to be told what to cache. */
  cacheBreakpoint: z.boolean().optional(),
  /** How many picks in a row got their verdicts only when each question was asked alone. */
  failedGroups: z.number().default(0),
});
export type Capabilities = z.infer<typeof capabilitiesSchema>;
export const capabilitiesDocument = defineDocument(capabilitiesSchema);

/** A lower `maxTokens` is never stored, because the room for an answer depends on the length of each prompt. */
type Options = Capabilities & { maxTokens: number };

function buildMessages({ system, user, sharedChars = 0 }: Prompt, { systemRole, cacheBreakpoint }: Options) {
  const shared = (systemRole ? "" : `${system}\n\n`) + user.slice(0, sharedChars);
  const own = user.slice(sharedChars);
  // Left to itself, such an endpoint caches the whole prompt, at a price, though no other call can use it.
  const content =
    cacheBreakpoint && shared
      ? [
          { type: "text", text: shared, prompt_cache_breakpoint: { mode: "explicit" } },
          { type: "text", text: own },
        ]
      : shared + own;
  return {
    messages: [...(systemRole ? [{ role: "system", content: system }] : []), { role: "user", content }],
    ...(cacheBreakpoint && { prompt_cache_options: { mode: "explicit" }, prompt_cache_key: digest([system, shared]) }),
  };
}

const LIMITS = /maxItems|maxLength/;

const withoutLimits = (schema: unknown): unknown =>
  JSON.parse(
    JSON.stringify(schema, (key, value: unknown) =>
      LIMITS.test(key) && typeof value === "number" ? undefined : value,
    ),
  );

export const buildBody = (model: string, prompt: Prompt, options: Options) => ({
  model,
  ...buildMessages(prompt, options),
  ...(prompt.serviceTier && { service_tier: prompt.serviceTier }),
  [options.tokenLimit]: options.maxTokens,
  ...(options.temperature && { temperature: 0 }),
  ...(options.responseFormat === "json_object" && { response_format: { type: "json_object" } }),
  ...(options.responseFormat === "json_schema" && {
    response_format: {
      type: "json_schema",
      json_schema: {
        name: prompt.schemaName,
        strict: true,
        schema: options.schemaLimits ? prompt.schema : withoutLimits(prompt.schema),
      },
    },
  }),
});

/** A verdict with its reason does not reliably fit in fewer tokens than this. */
const MIN_OUTPUT_TOKENS = 256;

/** The changes that are left to try, each with the words by which an error would name its option. */
function listChanges({ responseFormat, temperature, systemRole, tokenLimit, maxTokens, cacheBreakpoint }: Options) {
  const half = Math.floor(maxTokens / 2);
  // A raised limit is not lowered to the first one, at which the model has already been cut off.
  const canHalve = half >= MIN_OUTPUT_TOKENS && half !== OUTPUT_TOKENS.first;
  const changes: [words: RegExp, change: Partial<Options> | false][] = [
    [/prompt_cache/, cacheBreakpoint === true && { cacheBreakpoint: false }],
    [
      /response_format|json_schema|json_object/,
      responseFormat !== "text" && { responseFormat: responseFormat === "json_schema" ? "json_object" : "text" },
    ],
    [/temperature/, temperature && { temperature: false }],
    [/(system|developer)\W+(role|message|instruction)/i, systemRole && { systemRole: false }],
    [/^(?!.*max_completion_tokens).*max\w*tokens/is, canHalve && { maxTokens: half }],
    // This comes last, because a server that ignores the newer name would answer with no limit at all.
    [/max_completion_tokens/, tokenLimit === "max_tokens" && { tokenLimit: "max_completion_tokens" }],
  ];
  return changes.flatMap(([words, change]) => (change ? { words, change } : []));
}

export interface Fallback {
  change: Partial<Options>;
  /** The error named this option. */
  isNamed: boolean;
}

/**
 * Returns the next change to try after a refusal, which costs nothing. The error's words only decide the order, since
 * every server has its own. A server error is tried again in this way only if it names an option.
 */
export function findFallback(
  tried: Options,
  { kind, code, body }: ServiceError & { body: { param?: string; message: string } },
): Fallback | undefined {
  if (tried.schemaLimits && LIMITS.test(body.message)) return { change: { schemaLimits: false }, isNamed: true };
  const changes = listChanges(tried).filter(({ change }) => code !== "too_long" || change.maxTokens);
  const isRefusal = kind === "permanent" && (!code || code === "too_long");
  const named = changes.find(({ words }) => words.test(`${body.param} ${body.message}`));
  const next = isRefusal ? (named ?? changes[0]) : kind === "transient" && code === "server_error" ? named : undefined;
  return next && { change: next.change, isNamed: next === named };
}
