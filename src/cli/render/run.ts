import type { Funnel, Item, Rate, Summary } from "../../model/results.ts";
import { itemKey } from "../../results/items.ts";
import { summaryWindow } from "../../results/repository.ts";
import { sumBy } from "../../util/collections.ts";
import { percent } from "../../util/text.ts";
import { describeWindow } from "../../util/time.ts";
import { plainText } from "../terminal.ts";
import { columns, excerpt, whole } from "./text.ts";

const WORST_SHOWN = 3;
const PICKS_SHOWN = { planned: 50, unjudged: 5 };
const LINE = 100;

const breakdown = (counts: Record<string, number>): string =>
  Object.entries(counts)
    .filter(([, count]) => count > 0)
    .map(([name, count]) => `${whole(count)} ${name}`)
    .join(", ");

function funnelTable({ found, thinned, broken, duplicates, distinct, picked }: Funnel, traffic: number | null): string {
  const rows = [
    ["found", whole(found), traffic !== null && traffic !== found ? `standing for ${whole(traffic)}` : ""],
    ...(thinned > 0 ? [["thinned", whole(thinned), ""]] : []),
    ["broken", whole(sumBy(Object.values(broken), Number)), breakdown(broken)],
    ["duplicates", whole(duplicates), ""],
    ["distinct", whole(distinct), ""],
    ["picked", whole(sumBy(Object.values(picked), Number)), picked.all ? "the whole pool" : breakdown(picked)],
  ];
  return columns(rows, "lrl");
}

function checksTable(checks: NonNullable<Summary["checks"]>): string {
  const rows = Object.entries(checks).map(([name, { passed, failed, skipped }]) => [
    name,
    ...[passed, failed, skipped].map(whole),
  ]);
  return columns([["Free check", "passed", "failed", "skipped"], ...rows], "lrrr");
}

const withInterval = (rate: Rate | null): string =>
  rate ? `${percent(rate.estimate)} (${percent(rate.low)} to ${percent(rate.high)})` : "-";

function scoresTable(evaluators: Summary["evaluators"]): string {
  const rows = Object.entries(evaluators).map(([name, one]) => [
    plainText(name),
    ...[one.passed, one.failed, one.skipped, one.errored + one.missing].map(whole),
    withInterval(one.passRate),
    one.successRate ? percent(one.successRate.estimate) : "-",
  ]);
  return columns(
    [["Evaluator", "passed", "failed", "skipped", "no verdict", "pass rate (95%)", "with broken"], ...rows],
    "lrrrrlr",
  );
}

const failuresOf = (item: Item) => Object.entries(item.results ?? {}).filter(([, { outcome }]) => outcome === "failed");

function worstItems(items: Item[]): string {
  const failed = items.filter((item) => failuresOf(item).length > 0);
  const worst = failed.sort((a, b) => failuresOf(b).length - failuresOf(a).length || (b.weight ?? 0) - (a.weight ?? 0));
  const lines = worst
    .slice(0, WORST_SHOWN)
    .flatMap((item) => [
      `    ${excerpt(itemKey(item), LINE)}${item.userText ? `  ${excerpt(item.userText, LINE - 34)}` : ""}`,
      ...failuresOf(item).map(
        ([name, { score, reason = "" }]) =>
          `      ${excerpt(`${name}${score === null ? "" : ` (${score})`}  ${reason}`, LINE)}`,
      ),
    ]);
  return lines.length > 0 ? [`  Worst of ${failed.length} failed`, ...lines].join("\n") : "";
}

function picksTable(items: Item[], most: number): string {
  if (items.length === 0) return "";
  const failedChecks = (item: Item): string[] =>
    Object.entries(item.checks ?? {}).flatMap(([name, outcome]) => (outcome === "failed" ? `${name} failed` : []));
  const rows = items
    .slice(0, most)
    .map((item) => [
      item.pickedAs,
      item.weight === null ? "-" : whole(item.weight),
      excerpt(item.userText ?? itemKey(item), 60),
      excerpt(
        [...failedChecks(item), ...(item.why?.signals ?? []).filter((signal) => !signal.startsWith("failed:"))].join(
          ", ",
        ),
        36,
      ),
    ]);
  const table = columns([["Pick", "stands for", "request", "notable"], ...rows], "lrll");
  return items.length > most ? `${table}\n  and ${whole(items.length - most)} more` : table;
}

/** A run for a person: the funnel, the checks, then the scores and the worst items, or else the picks. */
export function describeRun(summary: Summary, items: Item[]): string {
  const { agent, status, funnel, checks, evaluators, notes, alerts, tokens } = summary;
  const judged = Object.keys(evaluators).length > 0 && items.length > 0;
  const link = summary.foundryRuns.find(({ reportUrl }) => reportUrl)?.reportUrl;
  const remarks = [
    ...alerts.map(({ message }) => `Alert: ${message}`),
    ...notes.map((note) => `Note: ${note}`),
    ...(tokens > 0 ? [`Judge tokens: ${whole(tokens)}`] : []),
    ...(link ? [`In Foundry: ${link}`] : []),
  ];
  const sections = [
    `${plainText(agent)}, ${describeWindow(summaryWindow(summary))}: ${status}`,
    funnel?.found ? funnelTable(funnel, summary.traffic) : "",
    funnel?.found && checks ? checksTable(checks) : "",
    judged
      ? scoresTable(evaluators)
      : picksTable(items, status === "planned" ? PICKS_SHOWN.planned : PICKS_SHOWN.unjudged),
    worstItems(items),
    remarks.map((remark) => `  ${plainText(remark)}`).join("\n"),
  ];
  return `${sections.filter(Boolean).join("\n\n")}\n`;
}
