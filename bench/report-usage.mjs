// Loaded into a measured process: leaves its CPU time and peak memory in a file as it ends.
import { readFileSync, writeFileSync } from "node:fs";

process.on("exit", () => {
  const usage = process.resourceUsage();
  // On Linux, maxRSS starts at the size of the parent, which holds the benchmark's data and the stand-ins.
  if (process.platform === "linux")
    usage.maxRSS = Number(/VmHWM:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"))[1]);
  writeFileSync(process.env.BENCH_USAGE_FILE, JSON.stringify(usage));
});
