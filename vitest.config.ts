import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

/** Only `npm run test:full` runs these files, which need a browser, packaging or minutes of kills. */
const FULL_ONLY = [
  "test/**/*.browser.test.ts",
  "test/pipeline/long-run.test.ts",
  "test/system/cli/**",
  "test/system/deployment/**",
  "test/system/pipeline/kills.test.ts",
];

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
      projects: [unit, system].map((project) => ({ test: { ...shared, ...project } })),
    },
  };
});
