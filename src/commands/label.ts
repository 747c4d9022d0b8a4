import { readFile } from "node:fs/promises";
import * as z from "zod";
import { resolveAgents } from "../results/query.ts";
import { type LabelFile, type LabelRow, MAX_AUTHOR_CHARS, parseLabelFile } from "../labels/label-file.ts";
import { type MatchedLabel, matchLabels } from "../labels/match-labels.ts";
import { type LabelCounts, readLabels, storeLabels } from "../labels/store.ts";
import { hashOwners, lacksOwners } from "../privacy/eraser.ts";
import { updatePrivacy } from "../privacy/hashes.ts";
import { groupBy } from "../util/collections.ts";
import { errorMessage, UsageError } from "../util/errors.ts";
import type { Context } from "./context.ts";
import { findAgent, parseOptions, text } from "./options.ts";

const PROBLEMS_SHOWN = 20;
const NAME = { error: "a name" };

const labelOptions = z.object({
  /** A filled-in review, or any CSV or JSON lines with `traceId`, `evaluator` and `label`. */
  file: text,
  /** The agent of the rows that name none. */
  agent: text.optional(),
  /** The run of the rows that name none. It is needed only where files share ids. */
  run: text.optional(),
  /** The author of the rows that name none. */
  reviewer: text.trim().min(1, NAME).max(MAX_AUTHOR_CHARS, NAME).optional(),
});
export type LabelOptions = z.input<typeof labelOptions>;

export interface LabelResult extends LabelCounts {
  /** Rows with no label, which are skipped. */
  blank: number;
  /** Labels that answer no review, and so stay out of the corrected rate. */
  volunteered: number;
}

export async function readLabelFile(path: string): Promise<LabelFile> {
  const content = await readFile(path, "utf8").catch((cause: unknown) => {
    throw new UsageError(`Cannot read ${path}: ${errorMessage(cause)}`, { cause });
  });
  return parseLabelFile(content);
}

/** A reviewer may quote the original trace. The settings are read only if there is a note. */
async function redactNotes({ env }: Context, agent: string, labels: MatchedLabel[]): Promise<void> {
  const settings = labels.some(({ note }) => note) && findAgent(env, agent)?.redact;
  if (!settings) return;
  const redactor = await (await import("../traces/redaction/redact.ts")).loadRedactor(settings);
  for (const one of labels) one.note &&= redactor([one.note])(one.note);
}

/** Stores the labels in a file: all of them, or none if any row is wrong. */
export async function label(context: Context, given: LabelOptions): Promise<LabelResult> {
  const { file, agent, run, reviewer } = parseOptions(labelOptions, given);
  if (/\.html$/i.test(file))
    throw new UsageError(`${file} is the page. Press "Save labels" in it, and name that file.`);
  const { results } = context.stores();
  if (agent !== undefined) await resolveAgents(results, [agent]);
  const { rows, problems: unreadable } = await readLabelFile(file);
  context.progress("Finding the picks");
  const withAgents = rows.map((row) => ({
    ...row,
    agent: row.agent || (agent ?? ""),
    run: row.run || run,
    author: row.author ?? reviewer,
  }));
  return storeLabelRows(context, withAgents, { file, problems: unreadable });
}

/** Stores all the rows' labels, or none if any row is wrong. `source` is their file, with what could not be read of it. */
export async function storeLabelRows(
  context: Context,
  rows: LabelRow[],
  source?: { file: string; problems: string[] },
): Promise<LabelResult> {
  const { results, state } = context.stores();
  const privacy = rows.some(({ label, note }) => label && note) ? await updatePrivacy(state) : undefined;
  const { labels, problems: unknown } = await matchLabels(results, rows, (picks) =>
    picks.every(lacksOwners) ? undefined : [...new Set(picks.flatMap((pick) => hashOwners(privacy!, pick)))],
  );
  const problems = [...(source?.problems ?? []), ...unknown];
  if (problems.length > 0) {
    const more = problems.length > PROBLEMS_SHOWN ? [`And ${problems.length - PROBLEMS_SHOWN} more.`] : [];
    const outcome = `Nothing was stored${source ? ` from ${source.file}` : ""}.`;
    throw new UsageError([outcome, ...problems.slice(0, PROBLEMS_SHOWN), ...more].join("\n"));
  }

  const byAgent = groupBy(labels, (one) => one.agent);
  for (const [name, own] of byAgent) await redactNotes(context, name, own);
  // Each agent's labels are one write, so a damaged document must be found before the first.
  for (const name of byAgent.keys()) await readLabels(results, name);
  const counts: LabelCounts = { added: 0, changed: 0, unchanged: 0 };
  for (const [name, own] of byAgent) {
    const withoutAgent = own.map(({ agent: _agent, ...rest }) => rest);
    const stored = await storeLabels(results, name, withoutAgent, context.now());
    for (const key of ["added", "changed", "unchanged"] as const) counts[key] += stored[key];
  }
  return {
    ...counts,
    blank: rows.filter((row) => !row.label).length,
    volunteered: labels.filter(({ drawn }) => !drawn).length,
  };
}
