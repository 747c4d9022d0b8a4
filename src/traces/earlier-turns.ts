// Reads one agent span that holds several requests: a transcript, or a span that stayed open for a whole session.
import type { TurnRules } from "../config/agent.ts";
import { type Interaction, makeRequestKey } from "../model/interaction.ts";
import { isRecord } from "../util/collections.ts";
import type { AgentTrace } from "./agent-spans.ts";
import { assembleRequest } from "./assemble.ts";
import { isModelCall } from "./formats/model-calls.ts";
import type { RequestEnd } from "./main-thread.ts";
import { DOCUMENTS, EXPECTED } from "./span-tree.ts";
import { findLastIngestion, type Span, toArray } from "./span.ts";

/** A transcript's span holds its last turn. This attribute lists where each earlier reply starts and ends in its input. */
export const EARLIER_TURNS = "spotcheck.earlier_turns";
const [INPUT, OUTPUT] = ["gen_ai.input.messages", "gen_ai.output.messages"];

/** A dataset may give each reply its own context. */
export const findContext = (reply: unknown[]): unknown =>
  reply.map((message) => (isRecord(message) ? message.context : undefined)).findLast(Boolean);

function readEarlierTurns(span: Span, rules: TurnRules): Interaction[] {
  const messages = toArray(span.attributes.get(INPUT));
  return toArray(span.attributes.get(EARLIER_TURNS)).flatMap((range) => {
    const [start, end] = toArray(range).map(Number);
    const reply = messages.slice(start, end);
    const attributes = new Map(span.attributes).set(INPUT, messages.slice(0, start)).set(OUTPUT, reply);
    if (findContext(reply)) attributes.set(DOCUMENTS, [findContext(reply)]);
    else attributes.delete(DOCUMENTS);
    attributes.delete(EXPECTED);
    const trace = [{ ...span, attributes }];
    const { interaction } = assembleRequest({ trace, agents: trace, promoted: false }, rules);
    // The user went on after a turn that ends on a tool, so the tool may have shown them something, such as a form.
    if (!interaction.answer && interaction.toolCalls.length > 0 && !interaction.damage) return [];
    return { ...interaction, key: makeRequestKey(span.traceId, `${span.spanId}-${start}`) };
  });
}

/** What an open span says of its content and tokens is not about any one of its requests. */
const NOT_OF_ONE_REQUEST = /input|output|messages|final_result|response|usage|error/i;

export interface Turn {
  interaction: Interaction;
  /** Set if it does not belong to the window of its agent span. */
  ingestedAt?: number;
}

/** Cuts the trace by time, and gives each part a copy of the open span. */
function readParts({ trace, agents, promoted }: AgentTrace, ends: RequestEnd[], rules: TurnRules): Turn[] {
  const open = agents[0]!;
  const attributes = new Map([...open.attributes].filter(([key]) => !NOT_OF_ONE_REQUEST.test(key)));
  const [around, inside] = [trace.slice(0, trace.indexOf(open)), trace.slice(trace.indexOf(open) + 1)];
  const own = new Set(agents);
  let next = 0;
  return [...ends, undefined].map((end) => {
    const first = next;
    while (next < inside.length && (!end || inside[next]!.startedAt < end.at)) next++;
    const spans = inside.slice(first, next);
    const head: Span = {
      ...open,
      ...(end && { failed: end.failed, exceptions: undefined, statusMessage: undefined }),
      attributes,
      events: [],
      startedAt: spans[0]?.startedAt ?? open.startedAt,
      endedAt: spans.reduce((last, { endedAt }) => Math.max(last, endedAt), open.startedAt),
    };
    const part = {
      trace: [...around, head, ...spans],
      agents: [head, ...spans.filter((span) => own.has(span))],
      promoted,
    };
    // Without an agent span, more requests may yet arrive, and they must not change the keys of these.
    const key = (open.standsFor ? first > 0 : end) && makeRequestKey(open.traceId, (spans[0] ?? open).spanId);
    return {
      interaction: { ...assembleRequest(part, rules).interaction, ...(key && { key }), obstacle: "shared_trace" },
      ...(open.standsFor && { ingestedAt: findLastIngestion(spans.filter(isModelCall)) }),
    };
  });
}

/** Returns the requests in order. All but one have a key of their own. */
export function assembleTurns(found: AgentTrace, rules: TurnRules): Turn[] {
  const { interaction, requestEnds } = assembleRequest(found, rules);
  if (requestEnds?.length) return readParts(found, requestEnds, rules);
  const isTranscript = found.agents[0]!.attributes.has(EARLIER_TURNS) && interaction.damage !== "too_large";
  const earlier = isTranscript ? readEarlierTurns(found.agents[0]!, rules) : [];
  return [...earlier, interaction].map((one) => ({ interaction: one }));
}
