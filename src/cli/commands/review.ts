import type { Command } from "commander";
import type { ReviewOptions, ReviewResult } from "../../commands/review.ts";
import { parseIfNumeric } from "../../config/environment.ts";
import { addOutFlag, addPeriodFlags, type Flags } from "../flags.ts";
import { openSpotcheck, sanitize, type Terminal } from "../terminal.ts";

export function addReviewCommand(program: Command, terminal: Terminal): void {
  addPeriodFlags(addOutFlag(program.command("review")))
    .description("draw judged picks for people to label, by default from the last week of results")
    .requiredOption("--file <path>", "write them here: .csv, .jsonl, or .html for a page to label in")
    .option("--agent <name>", "the agent, if there are several")
    .option("--evaluator <name>", "the question that people answer, if there are several")
    .option("--count <n>", "how many picks (default: 100)", parseIfNumeric)
    .option("--pending", "draw nothing, and write the picks that earlier reviews left without a label")
    .option("--json", "print one line of JSON")
    .action(async ({ out, json, ...options }: Flags<ReviewOptions>) => {
      const result = await openSpotcheck(terminal, out).review(options);
      for (const problem of result.problems) terminal.say(`Left out: ${problem}`);
      const line = { ...result, picks: result.picks.map(({ traceId }) => ({ traceId })) };
      terminal.print(json ? JSON.stringify(line) : sanitize(describeReview(result)));
    });
}

function describeReview({ agent, evaluator, criteria, path, picks, drawn, remaining }: ReviewResult): string {
  const withoutText = picks.filter(({ messages }) => messages.length === 0).length;
  const how = /\.html$/i.test(path) ? "Open it in a browser, label, and save" : "Fill in `label` with pass or fail";
  return [
    `Wrote ${picks.length} of ${agent}'s picks to ${path}, to be labelled for ${evaluator}. Not yet drawn: ${remaining}.`,
    criteria,
    picks.length > drawn && `Drawn by an earlier review, and still without a label: ${picks.length - drawn}.`,
    withoutText > 0 && `Stored without their text: ${withoutText}. Look them up in Application Insights by their ids.`,
    picks.length > 0 && `${how}, then run \`spotcheck label --file\`. Work from the top; you may stop at any point.`,
  ]
    .filter(Boolean)
    .join("\n");
}
