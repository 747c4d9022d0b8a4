import * as Plot from "@observablehq/plot";
import { useEffect, useRef } from "preact/hooks";
import type { Window } from "../../util/time.ts";
import { tick } from "./format.ts";

export interface ChartProps {
  label: string;
  data: object;
  span: Window;
  domain: [number, number];
  /** Writes a tick of the vertical axis. By default it is a share. */
  format?: (value: number) => string;
  changes: { at: number; text: string }[];
  marks: Plot.Markish[];
}

const LEAST_WIDTH = 200;
const LABEL_PIXELS = 110;
const LABEL_CHARS = 18;

function drawPlot({ label, span, domain, format, changes, marks }: ChartProps, width: number): Element {
  const shown = changes.filter(({ at }) => at > span.from && at < span.to).sort((a, b) => a.at - b.at);
  const roomMs = ((span.to - span.from) * LABEL_PIXELS) / width;
  // Marks that are too close for a label each share one, as when a release changes the version and the instructions.
  const groups: (typeof shown)[] = [];
  for (const mark of shown) {
    if (mark.at - (groups.at(-1)?.[0]!.at ?? -Infinity) > roomMs) groups.push([]);
    groups.at(-1)!.push(mark);
  }
  const labelled = groups.map((own) => ({
    at: own[0]!.at,
    text: [...new Set(own.map(({ text }) => text))].join(", "),
  }));
  const plot = Plot.plot({
    width,
    height: 170,
    marginTop: 22,
    marginLeft: 48,
    marginRight: 24,
    ariaLabel: label,
    x: { type: "utc", domain: [span.from, span.to], ticks: width / 110, tickFormat: tick, tickSize: 4, label: null },
    y: { domain, nice: true, grid: true, ticks: 4, tickFormat: format ?? "~%", tickSize: 0, label: null },
    marks: [
      Plot.ruleX(shown, { x: "at", strokeDasharray: "3 3", strokeOpacity: 0.8 }),
      Plot.text(labelled, {
        x: "at",
        text: ({ text }: { text: string }) => (text.length > LABEL_CHARS ? `${text.slice(0, LABEL_CHARS)}…` : text),
        frameAnchor: "top",
        dy: -15,
      }),
      ...marks,
    ],
  });
  // The page's policy allows its own style sheet alone, which has the few rules that Plot would add.
  plot.querySelector("style")?.remove();
  for (const mark of plot.querySelectorAll("g[aria-label]")) mark.setAttribute("aria-hidden", "true");
  plot.setAttribute("role", "img");
  return plot;
}

/** Drawn again at each new width, so that text keeps its size on a phone. */
export function Chart(props: ChartProps) {
  const holder = useRef<HTMLDivElement>(null);
  useEffect(() => {
    const element = holder.current!;
    const observer = new ResizeObserver(() =>
      element.replaceChildren(drawPlot(props, Math.max(element.clientWidth, LEAST_WIDTH))),
    );
    observer.observe(element);
    return () => observer.disconnect();
    // The marks are made anew at each render, but change only with `data`.
  }, [props.data, props.domain[0]]);
  return <div class="chart" ref={holder} />;
}
