import * as crypto from "node:crypto";
import type { Interaction, Message, Part } from "../model/interaction.ts";
import { asText } from "../util/text.ts";

/** Led by its length, so that no text can pass for two. */
const field = (text: string): string => `${text.length}:${text}`;

function contentOf(part: Part): string {
  switch (part.type) {
    case "text":
      return `t${field(part.text)}`;
    case "tool_call":
      return `c${field(part.name)}${field(asText(part.arguments))}`;
    case "tool_result":
      return `r${field(asText(part.result))}`;
  }
}

function transcriptOf(messages: Message[]): string {
  let transcript = "";
  for (const { role, parts } of messages) {
    transcript += `<${role}>`;
    for (const part of parts) transcript += contentOf(part);
  }
  return transcript;
}

/** The one-shot `hash` takes half the time, but came only with Node 20.12. */
const sha256 = (text: string): string =>
  crypto.hash?.("sha256", text, "base64") ?? crypto.createHash("sha256").update(text).digest("base64");

/** Equal for interactions of one version with the same messages, ids aside. */
export const contentFingerprint = ({ version = "", query, response }: Interaction): string =>
  sha256(`${field(version)}${transcriptOf(query)}|${transcriptOf(response)}`);
