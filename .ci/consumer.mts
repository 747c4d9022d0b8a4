// A user's program, which check-install compiles and runs against the installed package.
import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { createSpotcheck, type Summary, UsageError } from "spotcheck";

const spotcheck = createSpotcheck({ env: process.env, out: "library-out" });
const summaries: Summary[] = await spotcheck.run({ traces: process.argv.slice(2), maxTraces: 4 });
assert.equal((await spotcheck.items(summaries[0])).length, 4);
// A suite passes only once something says how good it must be.
assert.equal((await spotcheck.gate({ maxAge: "6h" })).passed, false);
assert.equal((await spotcheck.gate({ maxAge: "6h", failOn: ["no_repeated_answer"] })).passed, true);

// @ts-expect-error The declarations must know that this is a number.
await assert.rejects(spotcheck.run({ maxTraces: "4" }), UsageError);
// @ts-expect-error The declarations must know a summary's fields.
assert.equal(summaries[0].unknownField, undefined);

for (const path of ["package.json", "host.json", "schemas/summary.schema.json", "dist/functions.js", "dist/cli.js"]) {
  createRequire(import.meta.url).resolve(`spotcheck/${path}`);
}
