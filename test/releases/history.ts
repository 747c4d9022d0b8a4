import { HOUR, MINUTE } from "../../src/util/time.ts";
import { anAgent, anInteraction } from "../support/builders.ts";

export const START = Date.parse("2026-12-01T08:00:00Z");
export const AGENT = anAgent({ maxTraces: 6, floor: 0.99 });

const SUBJECTS = "refund parcel invoice password voucher warranty address battery".split(" ");

/** Eight traces in each of five hours; the last of each hour crashed. */
export const TRAFFIC = Array.from({ length: 40 }, (_, i) => {
  const ingestedAt = START + Math.floor(i / 8) * HOUR + MINUTE;
  const fields = {
    n: i + 1,
    userText: `A question on my ${SUBJECTS[i % 8]}`,
    startedAt: ingestedAt,
    failed: i % 8 === 7,
  };
  return { ingestedAt, interaction: anInteraction(fields) };
});
