// The trace source and the judge as their ports describe them, with no faults of delivery: worker.ts adds those.
import { compareText } from "../../../src/util/collections.ts";
import { MINUTE, SECOND } from "../../../src/util/time.ts";
import { OUTAGE } from "./scenario.ts";

const within = ({ from, to }, at) => at >= from && at < to;

export const tracesIn = (traffic, window) => traffic.filter(({ ingestedAt }) => within(window, ingestedAt));

/** The traces with a span that arrived in this window, after the read that `findReadTime` gives for the trace. */
export const lateIn = (traffic, window, findReadTime) =>
  traffic.filter(
    ({ ingestedAt, lateSpanAt }) =>
      ingestedAt < window.from && within(window, lateSpanAt) && lateSpanAt > findReadTime(ingestedAt),
  );

export function simulatedSource(traffic, now) {
  const arrived = () => traffic.filter(({ ingestedAt }) => ingestedAt <= now());
  return {
    scan({ window, maxPool, earlierReads }, take) {
      const found = tracesIn(arrived(), window).map(({ interaction }) => interaction);
      found
        .toSorted((a, b) => compareText(a.traceId, b.traceId))
        .slice(0, maxPool)
        .forEach(take);
      const lateSpans = lateIn(traffic, window, (at) => earlierReads.find((read) => within(read, at))?.readAt).length;
      return { found: found.length, traffic: found.length, lateSpans, notes: [] };
    },
    read: (_scope, ids, take) =>
      arrived().forEach(({ interaction }) => ids.includes(interaction.traceId) && take(interaction)),
  };
}

export function simulatedFoundry(dice, now, judgeOutage = (_at) => false) {
  const runs = [];
  const findRun = ({ runId }) => runs.find(({ id }) => id === runId);

  function verdict(agent) {
    if (judgeOutage(now()))
      return { outcome: "errored", score: null, cause: OUTAGE, code: "judge_unavailable", retry: true };
    if (dice.chance(0.04)) return { outcome: "errored", score: null, cause: "FAILED_EXECUTION", retry: true };
    return {
      outcome: dice.chance(0.8) ? "passed" : "failed",
      score: 3,
      ...(agent.storeContent && { reason: "Because." }),
    };
  }

  return {
    runs,
    define: () => "eval_1",
    start({ name, agent, batch, window, now: sentAt }) {
      const failure = dice.chance(0.06) && {
        kind: dice.oneOf("transient", "no_traces", "permanent", "setup"),
        cause: "It failed.",
      };
      const judged = batch.rows
        .filter(() => !failure && !dice.chance(0.05))
        .map(({ key }) => ({
          key,
          verdicts: Object.fromEntries(batch.evaluators.map((one) => [one, verdict(agent)])),
        }));
      const endsAt = dice.chance(0.01) ? Infinity : now() + dice.upTo(2 * MINUTE);
      const listedAt = now() + dice.upTo(12 * SECOND);
      runs.push({
        id: `run_${runs.length}`,
        name,
        agent: agent.name,
        batch,
        window,
        sentAt,
        listedAt,
        endsAt,
        failure,
        judged,
        metOutage: Boolean(judgeOutage(now())),
      });
      return runs.at(-1).id;
    },
    find: (_evalId, name) => runs.filter((run) => run.name === name && run.listedAt <= now()).map(({ id }) => id),
    poll(ref) {
      const { cancelledAt = Infinity, endsAt, failure } = findRun(ref);
      const ended = failure ? "failed" : "completed";
      const status = cancelledAt < endsAt ? "canceled" : now() < endsAt ? "running" : ended;
      return { status, tokens: 10, reportUrl: null, ...(status === "failed" && { failure }) };
    },
    collect: (ref) => findRun(ref).judged,
    cancel(ref) {
      findRun(ref).cancelledAt ??= now();
    },
  };
}
