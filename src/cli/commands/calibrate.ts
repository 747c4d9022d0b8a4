import Table from "cli-table3";
import type { Command } from "commander";
import type { Calibration, Disagreement, SeriesCalibration } from "../../labels/calibrate.ts";
import type { CalibrateOptions } from "../../commands/calibrate.ts";
import type { Rate } from "../../model/results.ts";
import { percent, shorten } from "../../util/text.ts";
import { describeWindow } from "../../util/time.ts";
import { addAgentFlag, addOutFlag, addPeriodFlags, type Flags, repeated } from "../flags.ts";
import { openSpotcheck, sanitize, type Terminal } from "../terminal.ts";

export function addCalibrateCommand(program: Command, terminal: Terminal): void {
  addAgentFlag(addPeriodFlags(addOutFlag(program.command("calibrate"))))
    .description(
      "grade the judge against people's labels and correct its rate, by default for the last week of results",
    )
    .option("--evaluator <name>", "only this evaluator (repeatable)", repeated)
    .option("--json", "print one JSON line per agent and evaluator")
    .action(async ({ out, json, ...options }: Flags<CalibrateOptions>) => {
      const calibrations = await openSpotcheck(terminal, out).calibrate(options);
      if (json) for (const calibration of calibrations) terminal.print(JSON.stringify(calibration));
      else terminal.print(sanitize(calibrations.map(formatCalibration).join("\n\n")));
    });
}

const DISAGREEMENTS_SHOWN = 20;

const formatShare = (share: number | null): string => (share === null ? "none" : percent(share));
const formatKappa = (kappa: number | null): string => kappa?.toFixed(2) ?? "none";
const formatRate = (rate: Rate | null): string =>
  rate ? `${percent(rate.estimate)} (${percent(rate.low)} to ${percent(rate.high)})` : "none";

const ROWS: Record<string, (one: SeriesCalibration) => string> = {
  "Judge's pass rate": ({ passRate }) => formatRate(passRate),
  "Corrected by people": ({ correctedRate }) => formatRate(correctedRate),
  Labels: ({ labelled, drawn }) => `${labelled} (${drawn} drawn)`,
  Agreement: ({ agreement }) => formatShare(agreement),
  Kappa: ({ kappa }) => formatKappa(kappa),
  Sensitivity: ({ sensitivity }) => formatShare(sensitivity),
  Specificity: ({ specificity }) => formatShare(specificity),
};

function formatDisagreement({ traceId, verdict, label, userText, reason, note }: Disagreement): string[] {
  const details = Object.entries({ Request: userText, Judge: reason, Note: note }).flatMap(([name, text]) =>
    text ? [`    ${name}: ${shorten(text.replace(/\s+/g, " "), 100)}`] : [],
  );
  return [`  ${traceId}  judge: ${verdict}, people: ${label}`, ...details];
}

function formatCalibration(calibration: Calibration): string {
  const { agent, evaluator, window, trust, labelsToHalve, needsMorePicks, otherSeries, disagreements } = calibration;
  const columns = [calibration, ...otherSeries];
  const head = ["Series", ...columns.map(({ series, adhoc }) => `${series}${adhoc ? " (adhoc)" : ""}`)];
  const table = new Table({ head, style: { head: [], border: [], compact: true } });
  table.push(...Object.entries(ROWS).map(([name, format]) => [name, ...columns.map(format)]));
  const hidden = disagreements.length - DISAGREEMENTS_SHOWN;
  return [
    `${agent}, ${evaluator}: ${describeWindow({ from: Date.parse(window.from), to: Date.parse(window.to) })}`,
    table.toString(),
    otherSeries.length > 0 && `The rates are those of ${calibration.series}, and what follows is about it.`,
    calibration.labelled > 0 && trust.message,
    ...otherSeries.map(
      ({ series, shared: { current, other, fixed, broken } }) =>
        current.labelled > 0 &&
        `On the same ${current.labelled} labels it agrees with ${formatShare(current.agreement)} (kappa ${formatKappa(current.kappa)}), ` +
          `and ${series} with ${formatShare(other.agreement)} (kappa ${formatKappa(other.kappa)}): ${fixed} fixed, ${broken} broken.`,
    ),
    labelsToHalve !== null &&
      `About ${labelsToHalve} more labels would halve the interval${needsMorePicks ? ", on four times as many judged picks: these are too few" : ""}.`,
    ...calibration.notes.map(({ message }) => message),
    disagreements.length > 0 && `Disagreements: ${disagreements.length}`,
    ...disagreements.slice(0, DISAGREEMENTS_SHOWN).flatMap(formatDisagreement),
    hidden > 0 && `  And ${hidden} more, which --json lists.`,
  ]
    .filter(Boolean)
    .join("\n");
}
