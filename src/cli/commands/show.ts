import type { Command } from "commander";
import type { ShownPick, ShowOptions } from "../../commands/show.ts";
import { describePart } from "../../export/formats.ts";
import { itemKey } from "../../results/items.ts";
import { shorten } from "../../util/text.ts";
import { addAgentFlag, addOutFlag, type Flags, repeated } from "../flags.ts";
import { openSpotcheck, sanitize, type Terminal } from "../terminal.ts";

export function addShowCommand(program: Command, terminal: Terminal): void {
  addOutFlag(addAgentFlag(program.command("show")))
    .description("print one pick: its conversation, verdicts, mistakes, labels and issues")
    .argument("<trace-id>")
    .option("--traces <path>", "where to read a trace that was not picked (repeatable)", repeated)
    .option("--full", "do not shorten instructions, context and tool results")
    .option("--json", "print one line of JSON")
    .action(async (id: string, { out, json, full, ...options }: Flags<ShowOptions> & { full?: boolean }) => {
      const pick = await openSpotcheck(terminal, out).show(id, options);
      terminal.print(json ? JSON.stringify(pick) : sanitize(formatPick(pick, full ? Infinity : SHORTENED_CHARS)));
    });
}

const SHORTENED_CHARS = 400;

/** Later lines are indented, so that users' text cannot pass for a heading or another message. */
const hang = (head: string, text = ""): string => `${head}${text.trim().replace(/\r?\n/g, "\n       ")}`;

function formatConversation(pick: ShownPick, most: number): string[] {
  const { messages, mistakes = [], context = [], userText, answer } = pick;
  if (pick.erased) return ["Its text was erased."];
  if (!messages?.length) {
    if (userText ?? answer) return [hang("user: ", userText), hang("assistant: ", answer)];
    return [pick.broken ? "Its text is not in the results. Name its file with --traces." : "Its text was not stored."];
  }
  return [
    ...context.map((passage) => hang("     context: ", shorten(passage, most))),
    ...messages.flatMap(({ role, parts }, index) => {
      const isQuoted = mistakes.some(({ message }) => message === index);
      const limit = isQuoted || role === "user" || role === "assistant" ? Infinity : most;
      const head = `${isQuoted ? ">" : " "}${String(index).padStart(3)} `;
      return parts.map((part) => hang(head, shorten(describePart(role, part), limit)));
    }),
  ];
}

function formatPick(pick: ShownPick, most: number): string {
  const { agent, version, startedAt, run, broken, results = {}, checks = {}, mistakes = [], labels, others } = pick;
  const head = [`${itemKey(pick)} of ${agent}`, version && `version ${version}`, startedAt, run && `run ${run}`];
  const sections = [
    [head.filter(Boolean).join(", ")],
    formatConversation(pick, most),
    mistakes.map(({ what, serious, quote, message }) => {
      const where = message === undefined ? "" : ` in message ${message}`;
      return hang(`${serious ? "Serious" : "Minor"} mistake${where}: `, quote ? `${what}\n“${quote}”` : what);
    }),
    [
      ...(broken ? [`No judge saw it, as it is broken: ${broken}.`] : run ? [] : ["It was not picked."]),
      ...Object.entries(results).map(([name, one]) =>
        hang(`${name}: `, `${one.outcome}. ${one.reason ?? one.cause ?? ""}`),
      ),
      ...Object.entries(checks).flatMap(([name, outcome]) => (outcome === "failed" ? `${name}: failed.` : [])),
      ...Object.entries(pick.issueTitles).map(([id, title]) => hang(`Issue ${id}: `, title)),
      ...labels.map(({ evaluator, label, author, note }) =>
        hang(`Label for ${evaluator}${author ? ` by ${author}` : ""}: `, `${label}. ${note ?? ""}`),
      ),
    ],
    others.map((other) => hang("Also with this id: ", `${other.key} of ${other.agent}, run ${other.run}`)),
  ];
  return sections.flatMap((lines) => (lines.length > 0 ? lines.join("\n") : [])).join("\n\n");
}
