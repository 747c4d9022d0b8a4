import { expect, test } from "vitest";
import { createSpotcheck } from "../../src/index.ts";
import { DAY } from "../../src/util/time.ts";
import { openShop, withBug } from "../issues/shop.ts";
import { simulatedSource } from "../pipeline/simulation/services.ts";

test.for([
  ["is left to the deployment", 0, [0, 1]],
  ["is sent at once if the deployment is gone", 3 * DAY, [1, 0]],
])("the notice of a window that `run` finishes %s", async ([, pause, sent]) => {
  const shop = await openShop({ floor: 0.9, issues: false });
  const [logs, queue] = [[], { send: async () => {} }];
  const { handlers } = createSpotcheck({
    env: shop.env,
    stores: shop,
    queues: { polls: queue, windows: queue },
    traceSource: () => simulatedSource([], () => shop.clock.at),
    now: () => shop.clock.at,
    log: (_level, entry) => logs.push(entry),
  });
  await handlers.tick();
  shop.clock.at += pause;
  await shop.live(Array(10).fill(withBug("refund")));
  await handlers.tick();
  const count = (entries) => entries.filter(({ event, kind }) => event === "alert" && kind === "floor").length;
  expect([count(shop.logs), count(logs)]).toEqual(sent);
});
