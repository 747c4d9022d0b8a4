import { resolve } from "node:path";

/** Each is a file here that exports a function of the same name. */
const BENCHMARKS = [
  "draw", // the default sample where no request recurs: error, intervals, diversity and alerts; BENCH_POOLS shortens it
  "coverage", // what the diverse picks cover, beside a random sample
  "windows", // what a day of windows covers, with and without the memory of picks
  "estimate", // bias and intervals of the pass rate, in simulated windows
  "feedback", // whether the pass rate stays unbiased where disliked traces get a share of the picks; BENCH_DRAWS shortens it
  "clustering", // whether the intervals hold where the turns of a conversation fail together
  "conversations", // recorded conversations, joined from their turns and judged whole
  "speed", // sampling beside a datasketch script, and at ten times the size; BENCH_PYTHON names the Python
  "sample", // the whole command beside JSON.parse, and with many picks; BENCH_CLI names another build to run too
  "alerts", // false alarms and delays of the alerts, and the verdicts of compare
  "incidents", // when a drop in one tenant is announced, dated and ended; reads no data; BENCH_DRAWS shortens it
  "pairs", // false verdicts and the tasks that a gain needs, paired and not; BENCH_DRAWS shortens it
  "replay", // whether recorded turns replay as they were, and whether the estimate of a change holds
  "checkAlerts", // the same for the free checks, whose rates wander; reads no data
  "checks", // false alarms of the built-in checks on recorded conversations
  "slices", // whether explain finds a failing tenant, and names none by chance; BENCH_DRAWS shortens it
  "report", // the size of the report, what a refresh reads, and how failures are grouped
  "served", // the app's page, a pick and a week's search, in a folder and in Azurite; BENCH_CORPUS shortens it
  "lookup", // opening a pick by its trace id, after 1 and 10 months; reads no data
  "throughput", // the chat judge's time for 200 calls, against the ideal
  "saving", // the chat judge's CPU time for 1,000 picks, against that for 100; BENCH_CLI names another build to run too
  "agreement", // a real chat model's agreement with people; it pays the endpoint in SPOTCHECK_JUDGE_URL
  "outcomes", // the same with recorded outcomes of whole conversations; BENCH_PART=tuning takes the other part
  "prompts", // the text that the chat judge is sent; BENCH_CLI names another build to run too
  "labels", // bias and intervals of the rate that people's labels correct; BENCH_DRAWS shortens it
  "redaction", // personal data removed, beside Presidio, for which BENCH_PYTHON names the Python
  "issues", // when issues are called fixed and returned, their intervals, and what grouping costs
  "grouping", // whether a real model puts each known bug in one issue; it pays the endpoint in SPOTCHECK_JUDGE_URL
  "deployed", // the stored estimate beside the true rate, through the built app
  "agents", // a tick of a thousand agents: time, memory and queries
  "backfill", // the time of each window of a long backfill into a folder; BENCH_CLI names another build to run too
  "state", // the size of the state over a year
  "logs", // the queries and bytes of a window at 1, 10 and 100 times maxPool
  "memory", // the peak memory of a large pool, from a file and from the Logs API
  "large", // the peak memory of 100 picks with a 1.3 MB tool result each, in both stores; reads no data
  "faults", // 10,000 simulated histories of the job under faults; about 90 minutes
];

const [dataDir, ...names] = process.argv.slice(2);
if (!dataDir || names.some((name) => !BENCHMARKS.includes(name))) {
  console.error(`Usage: npm run bench -- DATA_DIR [${BENCHMARKS.join("] [")}]`);
  process.exit(2);
}

for (const name of names.length > 0 ? names : BENCHMARKS) {
  const benchmark = await import(`./${name}.ts`);
  await benchmark[name](resolve(process.env.INIT_CWD ?? ".", dataDir));
}
