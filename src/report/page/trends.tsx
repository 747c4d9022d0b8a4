import * as Plot from "@observablehq/plot";
import { groupBy } from "../../util/collections.ts";
import { MINUTE } from "../../util/time.ts";
import type { Line, Period, Trend } from "../model.ts";
import { Chart } from "./chart.tsx";
import { between, count, duration, percent, percentWithin, range } from "./format.ts";
import { Section } from "./parts.tsx";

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

const versionMarks = (period: Period) =>
  period.versionChanges.map(({ at, version }) => ({ at, text: /^\d/.test(version) ? `v${version}` : version }));

/** The chart's numbers, for those who cannot see it or point at it. */
const Numbers = ({ rows }: { rows: Row[] }) => (
  <details class="numbers">
    <summary>Numbers</summary>
    <table>
      <tbody>
        {rows.toReversed().map((row) => (
          <tr>
            <td>{between(row.from, row.to)}</td>
            <td>{row.text}</td>
          </tr>
        ))}
      </tbody>
    </table>
  </details>
);

function toRows({ points }: Line, end: number, unit = "picks") {
  return points.map(([from, to, segment, passed, failed, estimate, low = 0, high = 0, success]) => {
    const picks = `${count(passed)} of ${count(passed + failed)} ${unit} passed`;
    return {
      from: end - from * MINUTE,
      to: end - to * MINUTE,
      segment,
      estimated: estimate !== undefined,
      rate: estimate ?? passed / (passed + failed),
      low,
      high,
      success,
      text:
        estimate === undefined
          ? `${picks} (no estimate)`
          : `${percentWithin(estimate, low, high)} (${range(low, high)}); ${picks}`,
    };
  });
}

function PassRateChart({
  line,
  period,
  floor,
  isCheck,
}: {
  line: Line;
  period: Period;
  floor: number;
  isCheck?: boolean;
}) {
  const rows = toRows(line, period.tally.to, isCheck ? "traces" : "picks");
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
    Plot.lineY(path, { ...along, y: "success", stroke: "var(--warn)", strokeWidth: 1.25, strokeDasharray: "1 3" }),
    Plot.lineY(path, { ...along, y: "rate", stroke: "var(--accent)", strokeWidth: 2 }),
    Plot.dot(bare, { x: middle, y: "rate", r: 2.5, strokeWidth: 1.25 }),
    tip(rows),
  ];
  const changes = [...versionMarks(period), ...line.seriesChanges.map((at) => ({ at, text: "new series" }))];
  return (
    <figure>
      <figcaption>
        <h3>{line.evaluator}</h3>
        <span class="muted">
          {bare.length > 0 && "circles: picks only, no estimate · "}
          {isCheck && "free check · "}
          {duration(line.stepMs)} a point
        </span>
      </figcaption>
      <Chart label={`Pass rate of ${line.evaluator}`} span={period.tally} domain={[floor, 1]} {...{ changes, marks }} />
      <Numbers rows={rows} />
    </figure>
  );
}

function BrokenChart({ trend, period }: { trend: Trend; period: Period }) {
  const rows = trend.broken.map(([from, to, broken, read]) => ({
    from: period.tally.to - from * MINUTE,
    to: period.tally.to - to * MINUTE,
    rate: broken / read,
    text: `${percent(broken / read)}; ${count(broken)} of ${count(read)} traces`,
  }));
  const marks = [
    Plot.rectY(rows, { x1: "from", x2: "to", y: "rate", fill: "var(--warn)", fillOpacity: 0.7 }),
    tip(rows),
  ];
  const top = Math.max(0.05, ...rows.map((row) => row.rate));
  return (
    <figure>
      <figcaption>
        <h3>Broken traces</h3>
        <span class="muted">share of traffic</span>
      </figcaption>
      <Chart
        label="Share of broken traces"
        span={period.tally}
        domain={[0, top]}
        changes={versionMarks(period)}
        marks={marks}
      />
      <Numbers rows={rows} />
    </figure>
  );
}

const Legend = () => (
  <span class="legend">
    <span class="pass">Pass rate and its 95% interval</span>
    <span class="success">Success rate: crashes count as failures</span>
    <span class="change">New version, or new series of settings</span>
  </span>
);

export function Trends({ period, trend, evaluator }: { period: Period; trend: Trend; evaluator: string | undefined }) {
  const isChosen = (line: Line) => evaluator === undefined || line.evaluator === evaluator;
  const [lines, checks] = [trend.lines.filter(isChosen), trend.checks.filter(isChosen)];
  if (lines.length + checks.length + trend.broken.length === 0) return null;
  // One scale for all the charts, so that a dip looks as deep as it is.
  const rows = [...lines, ...checks].flatMap((line) => toRows(line, 0));
  const floor = Math.min(0.8, ...rows.map((row) => (row.estimated ? Math.min(row.low, row.success ?? 1) : row.rate)));
  return (
    <Section title="Trends" lead={rows.length > 0 && <Legend />}>
      <div class="charts">
        {lines.map((line) => (
          <PassRateChart key={line.evaluator} {...{ line, period, floor }} />
        ))}
        {checks.map((line) => (
          <PassRateChart key={`check ${line.evaluator}`} {...{ line, period, floor }} isCheck />
        ))}
        {trend.broken.length > 0 && <BrokenChart {...{ trend, period }} />}
      </div>
    </Section>
  );
}
