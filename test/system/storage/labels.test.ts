import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createSpotcheck } from "../../../src/index.ts";
import { blobStores } from "../../../src/storage/azure.ts";
import { byPeople, lenientRun, readRows } from "../../labels/support.ts";
import { freshAccount } from "../../support/accounts.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { storeRuns } from "../../support/stored-runs.ts";

test("two people review and label at once in Blob Storage", async () => {
  const stores = blobStores({ connectionString: await freshAccount() });
  await storeRuns(stores.results, [lenientRun()]);
  const spotcheck = createSpotcheck({ env: {}, stores });
  async function labelHalf() {
    const file = join(scratchFolder(), "review.jsonl");
    await spotcheck.review({ file, count: 100 });
    writeFileSync(file, JSON.stringify(readRows(file).map((row) => ({ ...row, label: byPeople(row) }))));
    await spotcheck.label({ file });
  }
  await Promise.all([labelHalf(), labelHalf()]);
  expect(await spotcheck.calibrate()).toMatchObject([
    { drawn: 200, correctedRate: { estimate: expect.closeTo(0.6, 9) } },
  ]);
});
