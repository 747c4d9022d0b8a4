// Reads what a model writes in its text for the app and not for the user: its reasoning, and its calls of tools.
import type { Message, Part } from "../../model/interaction.ts";
import { isRecord } from "../../util/collections.ts";
import { parseJson } from "../span.ts";
import { readToolCall } from "./parts.ts";

const TAGS = "think|thinking|thought|reasoning|scratchpad";
/** A block that opens a line is reasoning, up to its closing tag or, if the model was cut off, to the end. */
const THINKING = new RegExp(String.raw`^[ \t]*[<[◁](${TAGS})[>\]▷][^]*?(?:[<[◁]/\1[>\]▷]\s*|(?![^]))`, "gim");
/** Some chat templates write the opening tag themselves, and gpt-oss marks the answer instead. */
const END_OF_THINKING = /(?<![`'" ])<\/think>\s*|<\/think>\s*\n|<\|channel\|>final<\|message\|>/;

function withoutThinking(text: string): string {
  // After a code fence, a tag is part of an example. Square brackets are Mistral's, in capitals, and else a heading.
  const fence = text.indexOf("```");
  const rest = text.replace(THINKING, (block, _, at: number) =>
    (fence >= 0 && fence < at) || /^\s*\[(?!THINK\])/.test(block) ? block : "",
  );
  const end = rest.includes("<think>") ? null : END_OF_THINKING.exec(rest);
  return end ? rest.slice(end.index + end[0].length) : rest;
}

const HAS_SCRATCHPAD = /[<[◁]\/?(th|reasoning|scratchpad|\|channel)|Thought:|Action Input:|Final Answer:/i;
const REACT_ACTION =
  /^Action:(.+)\n+Action Input:([^]*?)(?:^Observation:([^]*?))?(?=^(?:Thought|Action|Final Answer|Answer):|^```$|(?![^]))/gm;
/** "Final Answer:" alone also ends a worked solution, all of which the user reads. */
const REACT_START = /^\s*(```\s*)?(Thought:|I now (know|can give) )/;
const REACT_ANSWER = /^(?:Final Answer|Answer|AI):\s*/m;

/** Splits an assistant's text into the tool calls of a ReAct scratchpad and what the user reads. */
export function readScratchpad(part: Part): Part[] {
  if (part.type !== "text" || !HAS_SCRATCHPAD.test(part.text)) return [part];
  const text = withoutThinking(part.text);
  const steps = [...text.matchAll(REACT_ACTION)].flatMap(([, name = "", input, result]): Part[] => [
    readToolCall({ name: name.trim(), input: input?.trim() }),
    ...(result ? [{ type: "tool_result" as const, result: result.trim() }] : []),
  ]);
  const answer = steps.length > 0 || REACT_START.test(text) ? REACT_ANSWER.exec(text) : null;
  if (answer) return [...steps, { type: "text", text: text.slice(answer.index + answer[0].length) }];
  return steps.length > 0 ? steps : [text === part.text ? part : { type: "text", text }];
}

/** The name of a call that is written as code, and does not name its tool. */
export const UNNAMED_TOOL = "action";

export const endsInCode = (text: string): boolean => /(```|[}\]>])$/.test(text.trimEnd().slice(-3));

function toCall(text: string, name: string): Part {
  const json = parseJson(text.slice(text.indexOf("{"), text.lastIndexOf("}") + 1));
  const fields = isRecord(json) ? json : {};
  const own = fields.name ?? fields.tool ?? fields.action;
  return typeof own === "string"
    ? readToolCall({ input: fields.action_input ?? fields.parameters, ...fields, name: own })
    : { type: "tool_call", name, arguments: isRecord(json) ? json : { text } };
}

/**
 * An app whose model has no API for tools sends a tool's output as a user's message. This turns each such message into a
 * result, and the text before it into its call. `findTool` returns the tool's name, or undefined for a real request.
 */
export function readToolOutputs(
  messages: Message[],
  findTool: (text: string, before: Part) => string | undefined,
): Message[] {
  let read: Message[] | undefined;
  for (const [i, { role, parts }] of messages.entries()) {
    const previous = (read ?? messages)[i - 1];
    const [part, before] = [parts[0], previous?.parts.at(-1)];
    if (role !== "user" || part?.type !== "text" || !before || !/assistant|tool/.test(previous!.role)) continue;
    const tool = findTool(part.text, before);
    if (tool === undefined) continue;
    read ??= [...messages];
    if (before.type === "text")
      read[i - 1] = { ...previous!, parts: previous!.parts.with(-1, toCall(before.text, tool)) };
    const result = parts.map((one) => (one.type === "text" ? one.text : "")).join("\n");
    read[i] = { role: "tool", parts: [{ type: "tool_result", result: result.replace(/^Observation:\s*/, "") }] };
  }
  return read ?? messages;
}

const TOOL_LABEL =
  /^\s*(<(tool_|function_|observation)\w*[ >]|\[?tool[ _](\S+ )?(result|output|response)s?( (for|from|of) \S+| \(\S+\))?[:\]])/i;
/** A user may write these too, but not in reply to a call or to code. */
const VAGUE_LABEL = /^\s*(Call id: .*\n)?(observation|(function|execution) (result|output)):/i;

export function findLabelledTool(text: string, before: Part): string | undefined {
  const followsCall = before.type === "text" ? endsInCode(before.text) : before.type === "tool_call";
  return TOOL_LABEL.test(text) || (followsCall && VAGUE_LABEL.test(text)) ? UNNAMED_TOOL : undefined;
}
