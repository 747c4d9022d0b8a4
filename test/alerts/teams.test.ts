import { expect, onTestFinished, test, vi } from "vitest";
import { cliWithServices } from "../support/cli.ts";
import { agentSpans } from "../traces/logs/support.ts";

test.for([
  ["https://prod-12.westeurope.logic.azure.com:443/workflows/a/triggers/manual/paths/invoke?sig=s", true],
  ["https://default1.2a.environment.api.powerplatform.com/powerautomate/automations/direct/workflows/a", true],
  ["https://hooks.example.com/logic.azure.com", false],
])("an alert for %s has a card: %s", async ([url, hasCard]) => {
  const cli = await cliWithServices({ spans: agentSpans(1), foundry: { verdict: () => "failed" } });
  const [posted, realFetch] = [[], fetch];
  // The webhook is answered here, so that no request leaves for its host.
  vi.stubGlobal("fetch", async (target, init) => {
    if (new URL(target.url ?? target).hostname === "127.0.0.1") return realFetch(target, init);
    posted.push(JSON.parse(init.body));
    return new Response(null, { status: 202 });
  });
  onTestFinished(() => void vi.unstubAllGlobals());
  const agent = { name: "*R&D*", match: { name: "support" }, mode: "inline", evaluators: ["violence"] };
  Object.assign(cli.env, { SPOTCHECK_AGENTS: JSON.stringify([agent]), SPOTCHECK_WEBHOOK_URL: url });
  await cli.spotcheck("run");

  expect(posted).toMatchObject([{ event: "alert", kind: "safety", text: expect.stringContaining("R&amp;D") }]);
  const inlines = [{ type: "TextRun", text: `Spotcheck, *R&D*: ${posted[0].message}` }];
  const content = { type: "AdaptiveCard", version: "1.2", body: [{ type: "RichTextBlock", inlines }] };
  const card = ["message", [{ contentType: "application/vnd.microsoft.card.adaptive", content }]];
  expect([posted[0].type, posted[0].attachments]).toEqual(hasCard ? card : [undefined, undefined]);
});
