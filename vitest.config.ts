import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";

/** Only `npm run test:full` runs these files, which need a browser, packaging, minutes of kills or days of simulated traffic. */
const FULL_ONLY = [
  "test/**/*.browser.test.ts",
  "test/alerts/simulated.test.ts",
  "test/pipeline/long-run.test.ts",
  "test/pipeline/outage.test.ts",
  "test/system/cli/**",
  "test/system/deployment/**",
  "test/system/pipeline/kills.test.ts",
];

/** Each of these takes minutes in the full run. Started last, it would leave the other cores idle. */
const SLOWEST = /\/(simulation|kills)\.test\.ts$/;

class SlowestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const rank = ({ moduleId }: TestSpecification) => Number(!SLOWEST.test(moduleId));
    return (await super.sort(files)).toSorted((a, b) => rank(a) - rank(b));
  }
}

export default defineConfig(({ mode }) => {
  const left = mode === "full" ? [] : FULL_ONLY;
  const shared = {
    setupFiles: ["test/support/offline.ts"],
    provide: { isFull: mode === "full" },
    testTimeout: 120_000,
    hookTimeout: 120_000,
  };
  const unit = { name: "unit", include: ["test/**/*.test.ts"], exclude: ["test/system/**", ...left] };
  const system = {
    name: "system",
    include: ["test/system/**/*.test.ts"],
    exclude: left,
    globalSetup: ["test/system/set-up.ts"],
  };
  return {
    test: {
      globalSetup: ["scripts/build-page.mjs"],
      // By default one core is left idle, which on a CI runner with two doubles the time.
      maxWorkers: availableParallelism(),
      sequence: { sequencer: SlowestFirst },
      projects: [unit, system].map((project) => ({ test: { ...shared, ...project } })),
    },
  };
});
