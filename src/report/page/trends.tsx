import * as Plot from "@observablehq/plot";
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { Change } from "../../model/results.ts";
import { groupBy } from "../../util/collections.ts";
import { MINUTE } from "../../util/time.ts";
import type { Line, Figure, Period, Trend } from "../model.ts";
import { Chart, type ChartProps } from "./chart.tsx";
import { between, compact, count, duration, money, percent, percentWithin, range, seconds } from "./format.ts";
import { Scope } from "./parts.tsx";
import { hasEvaluator, hasVersion, type Place } from "./place.ts";

interface Row {
  from: number;
  to: number;
  rate: number;
  text: string;
}

const middle = (row: Row): number => (row.from + row.to) / 2;
const tip = (rows: Row[]) =>
  Plot.tip(
    rows,
    Plot.pointerX({ x: middle, y: "rate", title: (row: Row) => `${between(row.from, row.to)}\n${row.text}` }),
  );

type Mark = ChartProps["changes"][number];

/** Marks each new version, and each change of the instructions, the tools or the model. */
export const markChanges = ({ versionChanges }: Pick<Period, "versionChanges">, diffs: Change[] = []): Mark[] => [
  ...diffs.flatMap(({ at, what }) => (what === "version" ? [] : { at: Date.parse(at), text: what })),
  ...versionChanges.map(({ at, version }) => ({ at, text: /^\d/.test(version) ? `v${version}` : version })),
];

/** The chart's numbers, for those who cannot see it or point at it. */
function Numbers({ rows, name }: { rows: Row[]; name: string }) {
  const [isOpen, setOpen] = useState(false);
  return (
    <details class="numbers" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        Numbers<span class="unseen"> of {name}</span>
      </summary>
      <ul>
        {isOpen &&
          rows.toReversed().map((row) => (
            <li>
              <span>{between(row.from, row.to)}</span> <span>{row.text}</span>
            </li>
          ))}
      </ul>
    </details>
  );
}

export function toRows({ points }: Line, end: number, unit = "picks") {
  return points.map(([from, to, segment, passed, failed, estimate, low = 0, high = 0]) => {
    const picks = `${count(passed)} of ${count(passed + failed)} ${unit} passed`;
    return {
      from: end - from * MINUTE,
      to: end - to * MINUTE,
      segment,
      estimated: estimate !== undefined,
      rate: estimate ?? passed / (passed + failed),
      low,
      high,
      text:
        estimate === undefined
          ? `${picks} (no estimate)`
          : `${percentWithin(estimate, low, high)} (${range(low, high)}); ${picks}`,
    };
  });
}

interface RateChartProps extends Pick<ChartProps, "label" | "span" | "domain" | "changes"> {
  title: string;
  line: Line;
  rows: ReturnType<typeof toRows>;
}

export function RateChart({ title, line, rows, changes, ...chart }: RateChartProps) {
  const estimates = rows.filter((row) => row.estimated);
  const bare = rows.filter((row) => !row.estimated);
  // A segment's band runs to the edges of its windows, so that a lone point has one too.
  const path = [...groupBy(estimates, (row) => row.segment).values()].flatMap((of) => [
    { ...of[0]!, at: of[0]!.from },
    ...of.map((row) => ({ ...row, at: middle(row) })),
    { ...of.at(-1)!, at: of.at(-1)!.to },
  ]);
  const along = { x: "at", z: "segment" };
  const marks = [
    Plot.areaY(path, { ...along, y1: "low", y2: "high", fill: "var(--accent)", fillOpacity: 0.18 }),
    Plot.lineY(path, { ...along, y: "rate", stroke: "var(--accent)", strokeWidth: 2 }),
    Plot.dot(bare, { x: middle, y: "rate", r: 2.5, strokeWidth: 1.25 }),
    tip(rows),
  ];
  const newSeries = line.seriesChanges.map((at) => ({ at, text: "new series" }));
  return (
    <figure>
      <figcaption>
        <h4>{title}</h4>
        <span class="muted">
          {bare.length > 0 && "circles: picks only, no estimate · "}
          {duration(line.stepMs)} a point
        </span>
      </figcaption>
      <Chart {...chart} data={line} changes={[...changes, ...newSeries]} marks={marks} />
      <Numbers rows={rows} name={title} />
    </figure>
  );
}

/** The charts share one scale, so that a dip looks as deep as it is. */
export function RateCharts(props: {
  lines: Line[];
  period: Period;
  changes: Mark[];
  isCheck: (line: Line) => boolean;
}) {
  const { lines, period, changes, isCheck } = props;
  const floor = Math.min(
    0.8,
    ...lines.flatMap((line) => toRows(line, 0)).map((row) => (row.estimated ? row.low : row.rate)),
  );
  return (
    <>
      {lines.map((line) => (
        <RateChart
          key={line.evaluator}
          title={line.evaluator}
          label={`${isCheck(line) ? "Pass" : "Success"} rate of ${line.evaluator}`}
          rows={toRows(line, period.tally.to, isCheck(line) ? "traces" : "picks")}
          span={period.tally}
          domain={[floor, 1]}
          {...{ line, changes }}
        />
      ))}
    </>
  );
}

interface FigureStyle {
  title: string;
  unit: string;
  describe: (value: number, second: number) => string;
  /** Absent for a share. */
  format?: (value: number) => string;
}

const FIGURES: Record<Figure["kind"], FigureStyle> = {
  broken: {
    title: "Broken traces",
    unit: "share of traffic",
    describe: (share, read) => `${percent(share)} of ${count(read)}`,
  },
  feedback: {
    title: "Users’ feedback",
    unit: "share that is negative",
    describe: (share, all) => `${percent(share)} negative; ${count(share * all)} of ${count(all)}`,
  },
  latency: {
    title: "Latency",
    unit: "median, and 95th percentile behind it",
    describe: (median, slow) => `median ${seconds(median)}; 95th percentile ${seconds(slow)}`,
    format: seconds,
  },
  tokens: {
    title: "The agent’s tokens",
    unit: "mean",
    describe: (mean, output) => `${count(mean)} tokens, ${count(output)} of them output`,
    format: compact,
  },
  cost: {
    title: "The agent’s cost",
    unit: "mean, at your prices",
    describe: (mean, total) => `${money(mean)} each; ${money(total)} for all that has a price`,
    format: money,
  },
};

function FigureChart({ figure, period, changes }: { figure: Figure; period: Period; changes: Mark[] }) {
  const { title, unit, describe, format } = FIGURES[figure.kind];
  const rows = figure.points.map(([from, to, value, second]) => ({
    from: period.tally.to - from * MINUTE,
    to: period.tally.to - to * MINUTE,
    rate: value,
    behind: figure.kind === "latency" ? second : value,
    text: describe(value, second),
  }));
  const bars = { x1: "from", x2: "to", fill: format ? "var(--accent)" : "var(--warn)" };
  const marks = [
    Plot.rectY(rows, { ...bars, y: "behind", fillOpacity: 0.2 }),
    Plot.rectY(rows, { ...bars, y: "rate", fillOpacity: 0.55 }),
    tip(rows),
  ];
  const top = Math.max(format ? 0 : 0.05, ...rows.map((row) => row.behind)) || 1;
  return (
    <figure>
      <figcaption>
        <h4>{title}</h4>
        <span class="muted">{unit}</span>
        <p class="overall">Overall: {describe(...figure.overall)}</p>
      </figcaption>
      <Chart
        label={`${title}: ${unit}`}
        data={figure}
        span={period.tally}
        domain={[0, top]}
        {...{ marks, format, changes }}
      />
      <Numbers rows={rows} name={title} />
    </figure>
  );
}

export function Trends({ period, place, diffs }: { period: Period; place: Place; diffs?: Change[] | undefined }) {
  const changes = markChanges(period, diffs);
  const [all, ...ofVersions] = period.trends as [Trend, ...Trend[]];
  const own =
    place.version === undefined ? undefined : ofVersions.find(({ version = null }) => hasVersion(place, { version }));
  const trend = own ?? all;
  const [lines, checks] = [trend.lines, trend.checks].map((some) =>
    some.filter((line) => hasEvaluator(place, line)),
  ) as [Line[], Line[]];
  const shared = all.figures.filter(({ kind }) => !trend.figures.some((figure) => figure.kind === kind));
  const drawLines = (some: Line[], isCheck: boolean) =>
    some.length > 0 ? [<RateCharts lines={some} {...{ period, changes }} isCheck={() => isCheck} />] : [];
  const drawMeasures = (some: Figure[]) =>
    some.map((figure) => <FigureChart key={figure.kind} {...{ figure, period, changes }} />);
  const rates = drawLines(lines, false);
  const groups: [string, ComponentChildren[]][] = [
    ["Success rates", rates],
    ["Free checks", drawLines(checks, true)],
    ["Traffic", drawMeasures(trend.figures)],
    ["Traffic of all versions", drawMeasures(shared)],
  ];
  return (
    <>
      {groups.map(
        ([title, charts]) =>
          charts.length > 0 && (
            <>
              <h3>
                {title} <Scope of={[place.range === "day" && "7 days"]} />
              </h3>
              <div class={charts === rates ? "charts wide" : "charts"}>{charts}</div>
            </>
          ),
      )}
      <p class="hint">
        A band is a 95% interval. A dashed line marks a change of the agent, or a new judge, prompt or rule.
      </p>
    </>
  );
}
