// Gives a new series the history that `rejudge --adopt` judged for it. The figures wait in a document of their own until
// a window of that series comes, so it does not matter whether the new settings are deployed before or after.
import * as z from "zod";
import { defineDocument } from "../model/document.ts";
import { openObject } from "../model/open-schemas.ts";
import { findMeasure, ofSource } from "../results/measure.ts";
import { readDocument, updateDocument } from "../storage/documents.ts";
import type { Store } from "../storage/store.ts";
import { figuresSchema, type MeasureFigures, type WindowFigures } from "./figures.ts";
import { addWindows, canReplay, KEPT_WINDOWS, type Track } from "./monitor.ts";
import { adoptedKey } from "./state.ts";

const adoptedDocument = defineDocument(openObject({ format: z.literal(1), windows: z.array(figuresSchema) }));

/** `window.run` is the run that was judged again. */
export async function recordAdoption(state: Store, agent: string, window: WindowFigures): Promise<void> {
  const { run, from, to } = window;
  const added = ofSource(window.measures, "evaluator").filter(({ sample }) => sample);
  await updateDocument(state, adoptedKey(agent), adoptedDocument, (stored) => {
    const earlier = stored?.windows.find((one) => one.run === run)?.measures ?? [];
    const measures = [...earlier.filter((one) => !findSeries(added, one)), ...added];
    const windows = [...(stored?.windows ?? []).filter((one) => one.run !== run), { run, from, to, measures }];
    return { ...stored, format: 1 as const, windows: windows.sort((a, b) => a.to - b.to).slice(-KEPT_WINDOWS) };
  });
}

const findSeries = (measures: MeasureFigures[], { series }: MeasureFigures) =>
  measures.find((one) => one.series === series);

/** A window that was not judged again joins the series without a rate, since any other series would end its history. */
function moveToSeries(window: WindowFigures, current: MeasureFigures, adopted: WindowFigures[]): WindowFigures {
  const own = findMeasure(window.measures, current);
  if (own?.series === current.series) return window;
  const judged = findSeries(adopted.find(({ run }) => run === window.run)?.measures ?? [], current);
  if (!judged && ofSource(window.measures, "evaluator").length === 0) return window;
  const { source, name, series } = current;
  const { sample, varianceRatio, unscoredShare = 0 } = judged ?? {};
  const moved = { scored: 0, unscored: 0, ...own, source, name, series, sample, varianceRatio, unscoredShare };
  return { ...window, measures: [...window.measures.filter((one) => one !== own), moved] };
}

/** Gives the function that puts a track's earlier windows into each series of `window` that has been adopted. */
export async function loadAdoption(state: Store, agent: string, window: WindowFigures) {
  const stored = (await readDocument(state, adoptedKey(agent), adoptedDocument))?.value.windows ?? [];
  return (track: Track): Track => {
    const adopted = stored.filter((one) => one.to <= window.from && canReplay(track, one));
    const wanted = window.measures.filter((one) => adopted.some(({ measures }) => findSeries(measures, one)));
    if (wanted.length === 0) return track;
    // Backfilled windows need not be in the track.
    const absent = adopted.filter(({ run }) => !track.windows.some((one) => one.run === run));
    const all = addWindows(
      track,
      absent.map((one) => ({ ...one, measures: [], baselineOnly: true })),
    );
    const move = (one: WindowFigures) => wanted.reduce((moved, current) => moveToSeries(moved, current, adopted), one);
    return { ...all, windows: all.windows.map((one) => (one.to <= window.from ? move(one) : one)) };
  };
}
