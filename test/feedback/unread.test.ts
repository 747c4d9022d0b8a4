// Feedback that a window could not read passes to a later one through the state, so a worker may die halfway.
import { expect, test } from "vitest";
import { poolFeedback } from "../../src/feedback/summary.ts";
import { ServiceError } from "../../src/util/errors.ts";
import { traceId } from "../support/builders.ts";
import { at, jobRig } from "../support/job-rig.ts";

const RATED_AT = at("09:40");
const FOUND = {
  events: [
    { traceId: traceId(1), responseId: "", name: "thumbs", positive: false, at: RATED_AT, ingestedAt: RATED_AT },
  ],
  traceStarts: new Map([[traceId(1), at("09:30")]]),
  traceByResponse: new Map(),
};

/** The worker of the 11:15 tick dies after `writes` writes to the state. Feedback can be read in the `readable` ticks. */
async function runWithDeath(writes, readable) {
  const rig = await jobRig({ agent: { readFeedback: true } });
  rig.addTraces(1, { hours: 4 });
  let [tick, left] = ["", writes];
  const readFeedback = async () => (readable.includes(tick) ? FOUND : Promise.reject(new ServiceError("setup", "No.")));
  rig.job.traceSource = () => ({ ...rig.source, readFeedback });
  const { state } = rig.job;
  const write = state.write.bind(state);
  state.write = (...args) => (tick === "11:15" && left-- <= 0 ? Promise.reject(new Error("Died.")) : write(...args));
  for (tick of ["10:15", "11:15", "11:45", "12:15", "13:15"]) await rig.tickAndDrain(at(tick)).catch(() => {});
  return { hasDied: left < 0, summaries: await rig.summaries() };
}

test.for([
  ["stays readable", ["11:15", "11:45", "12:15", "13:15"]],
  ["fails again for the next worker", ["11:15", "12:15", "13:15"]],
])("wherever a worker dies, unread feedback that %s is counted once", async ([, readable]) => {
  for (let [writes, hasDied] = [0, true]; hasDied; writes++) {
    const run = await runWithDeath(writes, readable);
    expect(run.summaries).toHaveLength(4);
    expect(poolFeedback(run.summaries.map(({ feedback }) => feedback)), `after ${writes} writes`).toMatchObject({
      negative: 1,
      disliked: expect.arrayContaining([expect.objectContaining({ passed: 1, failed: 0 })]),
    });
    hasDied = run.hasDied;
  }
});
