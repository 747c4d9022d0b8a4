// How often the built-in checks fail on recorded conversations, by whether the conversation reached its goal.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { checkIdsGrounded, findIds } from "../src/checks/answer-checks.ts";
import { createChecker } from "../src/checks/checker.ts";
import { parseJson } from "../src/traces/span.ts";
import { anInteraction, say } from "../test/support/builders.ts";
import { printTable } from "./support.ts";

function toMessage({ role, content, tool_calls: calls, tool_call_id: id }) {
  if (role === "tool") return { role, parts: [{ type: "tool_result", id, result: content ?? "" }] };
  const parts = (calls ?? []).map(({ id, function: { name, arguments: text } }) => ({
    type: "tool_call",
    id,
    name,
    arguments: parseJson(text) ?? text,
  }));
  return { role, parts: [...(content ? say(role, content).parts : []), ...parts] };
}

/** Splits a conversation in OpenAI's chat format into one interaction for each user message that got a reply. */
function listTurns({ messages: recorded, tools }) {
  const messages = recorded.map(toMessage);
  const toolDefinitions = (tools ?? []).map((tool) => tool.function ?? tool);
  return messages.flatMap(({ role }, at) => {
    const next = messages.findIndex((message, index) => index > at && message.role === "user");
    const response = messages.slice(at + 1, next < 0 ? undefined : next);
    if (role !== "user" || response.length === 0) return [];
    const parts = response.flatMap((message) => message.parts);
    const results = parts.filter(({ type }) => type === "tool_result");
    const toolCalls = parts
      .filter(({ type }) => type === "tool_call")
      .map((call, n) => ({ ...call, result: results[n]?.result, outcome: "unknown" }));
    return anInteraction({
      answer: parts.at(-1)?.text ?? "",
      query: messages.slice(0, at + 1),
      response,
      toolCalls,
      toolDefinitions,
    });
  });
}

/** A check that is not built in, because agents add and subtract amounts. It is kept here to show why. */
function checkAmounts({ answer, query, toolCalls }) {
  const amounts = [...answer.matchAll(/[$€£]\s?(\d[\d,]*(?:\.\d+)?)/g)].map(([, text]) =>
    Number(text.replaceAll(",", "")),
  );
  if (amounts.length === 0) return "skipped";
  const seen = new Set(
    JSON.stringify([query, toolCalls])
      .match(/\d+(\.\d+)?/g)
      ?.map(Number),
  );
  return amounts.every((amount) => seen.has(amount)) ? "passed" : "failed";
}

/** Changes the last digit of the answer's first id, as a model that miscopies it would. */
function plantWrongId(turn) {
  const [id] = findIds(turn.answer);
  const wrong = id.replace(/\d(?=\D*$)/, (digit) => String((Number(digit) + 5) % 10));
  return { ...turn, answer: turn.answer.toLowerCase().replace(id, wrong) };
}

function formatShare(outcomes: string[]): string {
  const [failed, applied] = [
    outcomes.filter((one) => one === "failed").length,
    outcomes.filter((one) => one !== "skipped").length,
  ];
  return `${failed} of ${applied} (${((100 * failed) / applied).toFixed(1)}%)`;
}

export function checks(dataDir: string): void {
  const folder = join(dataDir, "agents");
  const checker = createChecker();
  const turns = readdirSync(folder)
    .flatMap((file) => readFileSync(join(folder, file), "utf8").trim().split("\n"))
    .map((line) => JSON.parse(line))
    .flatMap((row) =>
      listTurns(row).map((turn) => ({
        turn,
        passed: row.passed ?? row.reward >= 1,
        outcomes: { ...checker.run(turn).outcomes, "amounts (not built in)": checkAmounts(turn) },
      })),
    );
  const rows = ["ids_grounded", "no_repeated_answer", "no_tool_loop", "amounts (not built in)"].map((check) => {
    const among = (passed) =>
      formatShare(turns.filter((one) => one.passed === passed).map(({ outcomes }) => outcomes[check]));
    return { check, "in passing conversations": among(true), "in failing ones": among(false) };
  });
  printTable("Turns that fail a check, of those to which it applies", rows);
  const planted = turns
    .filter(({ outcomes }) => outcomes.ids_grounded === "passed")
    .map(({ turn }) => checkIdsGrounded(plantWrongId(turn)));
  console.log(`With one digit of one id changed, ids_grounded fails ${formatShare(planted)}.`);
}
