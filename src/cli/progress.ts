// Words a step's progress: on a terminal as a bar, and in a log as a few lines, none of them twice.
import { HOUR, MINUTE, SECOND } from "../util/time.ts";

const BAR_WIDTH = 20;
const LOGGED_EVERY_MS = 5 * SECOND;
/** Before this, the pace says too little about the time left. */
const ESTIMATE_AFTER_MS = 2 * SECOND;

function formatDuration(ms: number): string {
  if (ms < 90 * SECOND) return `${Math.ceil(ms / SECOND)} s`;
  return ms < 90 * MINUTE ? `${Math.round(ms / MINUTE)} min` : `${(ms / HOUR).toFixed(1)} h`;
}

/** The function that it gives returns undefined where there is nothing new to show. */
export function createProgressFormatter(isTerminal: boolean, now: () => number) {
  const logged = new Set<string>();
  let loggedAt = now();
  let began = { step: "", at: 0, done: 0 };
  return (step: string, done?: number, total?: number): string | undefined => {
    if (step !== began.step || (done ?? 0) < began.done) began = { step, at: now(), done: done ?? 0 };
    const share = total ? (done ?? 0) / total : 0;
    if (!isTerminal) {
      const key = `${step} ${Math.floor(10 * share)}`;
      if (now() - loggedAt < LOGGED_EVERY_MS || logged.has(key)) return undefined;
      logged.add(key);
      loggedAt = now();
    }
    if (done === undefined) return step;
    const count = [done, total].flatMap((n) => n?.toLocaleString("en") ?? []).join(" of ");
    if (!total) return `${step}: ${count}`;
    const bar = isTerminal ? `${"█".repeat(Math.round(BAR_WIDTH * share)).padEnd(BAR_WIDTH, "░")} ` : "";
    const elapsed = now() - began.at;
    const isPaced = elapsed >= ESTIMATE_AFTER_MS && done > began.done && done < total;
    const left = isPaced ? `, about ${formatDuration((elapsed * (total - done)) / (done - began.done))} left` : "";
    return `${step}: ${bar}${count}${left}`;
  };
}
