import * as z from "zod";
import { defineDocument } from "../model/document.ts";
import { keySegment } from "../storage/store.ts";
import { ledgerSchema, NEW_LEDGER } from "./incidents.ts";
import { NEW_TRACK, trackSchema } from "./track.ts";

export const liveKey = (agent: string): string => `alerts/${keySegment(agent)}/live.json`;
export const backfillKey = (agent: string): string => `alerts/${keySegment(agent)}/backfill.json`;

/** One document, so that an incident and its notice are stored by the same write. */
export const liveSchema = z.object({
  format: z.literal(1),
  track: trackSchema,
  ledger: ledgerSchema,
  /** Who is sending the waiting notices. */
  claim: z.object({ by: z.string(), until: z.number() }).optional(),
});
export const liveDocument = defineDocument(liveSchema);
export type Live = z.infer<typeof liveSchema>;

export const NEW_LIVE: Live = { format: 1, track: NEW_TRACK, ledger: NEW_LEDGER };

/** A track for each stretch of the past that was backfilled of late, the last used first. */
export const backfillSchema = z.object({ format: z.literal(1), tracks: z.array(trackSchema) });
export const backfillDocument = defineDocument(backfillSchema);
export type Backfill = z.infer<typeof backfillSchema>;
