// The trend of a slice, which only the server can work out.
import type { SliceView } from "../model.ts";
import { Problem } from "./parts.tsx";
import { hasEvaluator, linkTo, listConditions, type Place, placeOfView, type View } from "./place.ts";
import { Tiles } from "./quality.tsx";
import { session, useServer } from "./source.ts";
import { markChanges, RateCharts } from "./trends.tsx";

export function SliceTrend({ view, place }: { view: View; place: Place }) {
  // The trend is not cut to the list's period, since what came before a drop is what shows it.
  const query = { purpose: "monitoring", where: listConditions(place) };
  const { data, error, isLoading } = useServer<SliceView>(view.name, !("run" in view) && "trend", query);
  if (!data || isLoading) return <Problem>{error}</Problem>;
  const { period, notes } = data;
  const { lines = [], checks = [] } = period?.trends[0] ?? {};
  const shown = (lines.length === 0 || place.evaluator ? [...lines, ...checks] : lines).filter((line) =>
    hasEvaluator(place, line),
  );
  const { dimension, value, version } = place;
  return (
    <div class="slice">
      <h3>
        The last week of <bdi>{query.where.join(" and ")}</bdi>
      </h3>
      {period ? (
        <>
          <Tiles view={{ ...view, alerts: [] }} place={place} slice={period.tally} />
          <div class="charts wide">
            <RateCharts
              lines={shown}
              period={period}
              changes={markChanges(period, view.findings?.diffs)}
              isCheck={(line) => checks.includes(line)}
            />
          </div>
        </>
      ) : (
        <p class="muted">It had no traffic.</p>
      )}
      {notes.map((note) => (
        <p class="hint">{note}</p>
      ))}
      {session?.canLabel && lines.length > 0 && (
        <p class="hint">
          <a href={linkTo({ ...placeOfView(view), dimension, value, version, review: "" })}>
            Label picks of this slice
          </a>
        </p>
      )}
    </div>
  );
}
