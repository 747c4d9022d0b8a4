import { expect, test } from "vitest";
import { Lease } from "../../../src/judges/chat/lease.ts";
import { checkpointSchema } from "../../../src/model/verdict.ts";

test("a worker whose checkpoint has gone, as when an older plan is restored, leaves one that can be read", async () => {
  const store = { current: undefined, update: async (change) => void (store.current = change(store.current)) };
  const lease = new Lease({ now: () => 1 }, store);
  expect(await lease.take()).toBe(true);
  store.current = undefined;
  await lease.release();
  expect([lease.error, checkpointSchema.safeParse(JSON.parse(JSON.stringify(store.current))).error]).toEqual([
    undefined,
    undefined,
  ]);
});
