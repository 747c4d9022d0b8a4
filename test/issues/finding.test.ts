import { describe, expect, test } from "vitest";
import { folderStores } from "../../src/storage/folder-store.ts";
import { HOUR } from "../../src/util/time.ts";
import { startFoundry } from "../stand-ins/foundry.ts";
import { say, traceId } from "../support/builders.ts";
import { scratchFolder } from "../support/scratch.ts";
import { groupByBug, openShop, titleOf, withBug } from "./shop.ts";

const [REFUND, ADDRESS] = [withBug("refund"), withBug("address")];
const titles = ({ issues }) => issues.map(({ title }) => title);
const offered = (shop) => shop.chat.groupings.map(({ user }) => JSON.parse(user).failures.length);
const storedText = ({ results, state }) =>
  [results, state].flatMap(({ documents }) => [...documents.values()].map(({ text }) => text)).join("\n");

function failingCall(result, args = {}) {
  const call = { type: "tool_call", id: "1", name: "book", arguments: args };
  const reply = { role: "tool", parts: [{ type: "tool_result", id: "1", result }] };
  return {
    toolCalls: [{ name: "book", arguments: args, result, outcome: "failed" }],
    response: [{ role: "assistant", parts: [call] }, reply, say("assistant", "Sorry.")],
  };
}

describe("grouping", () => {
  test("a failure waits until it recurs, and then both are in one issue with a share of the traffic", async () => {
    const shop = await openShop({ evaluators: ["task_adherence", "coherence"] });
    await shop.live([REFUND]);
    expect(await shop.list()).toMatchObject({ issues: [], remainder: { picks: 1, traceIds: [traceId(1)] } });

    await shop.live([REFUND, ADDRESS]);
    await shop.live([REFUND]);

    const { issues, remainder } = await shop.list();
    expect(issues).toMatchObject([{ id: "i1", title: titleOf("refund"), state: "open", picks: 3 }]);
    expect(issues[0].share.estimate).toBeCloseTo(0.1);
    expect(remainder.picks).toBe(1);
    // Each pick failed two evaluators, and was offered as one failure.
    expect(offered(shop)).toEqual([1, 3, 2]);
    expect(shop.chat.groupings[0].body.response_format.json_schema.name).toBe("issues");
    expect(shop.chat.groupings.map(({ user }) => user).join()).not.toContain("Where is order");
  });

  test("turns of one conversation are no recurrence", async () => {
    const shop = await openShop();
    await shop.live([1, 2, 3].map(() => withBug("refund", { conversationId: "c1" })));
    expect(titles(await shop.list())).toEqual([]);
  });

  test("crashes are part of the traffic of which an issue has a share", async () => {
    const shop = await openShop();
    await shop.live([REFUND, REFUND, ...Array.from({ length: 10 }, () => ({ failed: true }))], 20);
    const { issues } = await shop.list();
    expect(issues.map(({ share }) => Number(share.estimate.toFixed(3)))).toEqual([0.5, 0.1]);
  });

  test("invented ids are dropped, and a title keeps no name or id", async () => {
    const shop = await openShop();
    shop.chat.options.group = () => [
      { id: "i7", title: "Invented", failures: ["f1", "f2"] },
      { id: "", title: "Lone", failures: ["f1", "f9"] },
      { id: "", title: "Refunds Amara Okafor order #W5512 to amara@example.com twice", failures: ["f1", "f2", "f8"] },
    ];
    const named = withBug("refund for Amara Okafor", { userText: "I am Amara Okafor." });
    await shop.live([named, { ...named, userText: "Amara Okafor again." }]);
    expect((await shop.list()).issues).toMatchObject([{ title: "Refunds … order … to … twice", picks: 2 }]);
  });

  test("a proposal with a known title, and a duplicate that the model names, add no issue", async () => {
    const shop = await openShop();
    await shop.live([REFUND, REFUND, ADDRESS, ADDRESS]);
    shop.chat.options.group = () => [
      { id: "", title: titleOf("refund").toLowerCase(), failures: ["f1", "f2"] },
      { id: "i2", title: "", failures: [], duplicates: ["i1", "i9"] },
    ];
    await shop.live([REFUND, REFUND]);
    expect((await shop.list()).issues).toMatchObject([{ id: "i1", picks: 6 }]);
  });

  test("a backfill groups many windows in one call", async () => {
    const shop = await openShop();
    for (let hour = 0; hour < 6; hour++) shop.addHour([REFUND], 4);
    await shop.backfill();
    expect(offered(shop)).toEqual([6]);
    expect((await shop.list({ id: "i1" })).issues[0].trend.map(({ share }) => share.estimate)).toEqual(
      Array.from({ length: 6 }, () => expect.closeTo(0.25)),
    );
  });

  test("a run with more failures than a call takes is grouped whole", async () => {
    const shop = await openShop({ maxTraces: 70 });
    await shop.live(
      Array.from({ length: 70 }, () => REFUND),
      70,
    );
    expect(offered(shop)).toEqual([30, 30, 10]);
    expect((await shop.list()).issues).toMatchObject([{ picks: 70 }]);
  });

  test("with Foundry, the account's deployment groups the reasons", async () => {
    const verdict = () => ({ passed: false, score: 1, reason: "It shows bug-refund." });
    const foundry = await startFoundry({ verdict, group: groupByBug });
    const shop = await openShop({ hasJudge: false, mode: "inline", evaluators: ["intent_resolution"] });
    Object.assign(shop.env, process.env, shop.env, {
      AZURE_AI_PROJECT_ENDPOINT: foundry.endpoint,
      AZURE_AI_MODEL_DEPLOYMENT_NAME: "judge",
    });
    await shop.live([], 2).finally(() => foundry.close());
    expect((await shop.list()).issues).toMatchObject([{ title: titleOf("refund"), picks: 2 }]);
  });
});

describe("when grouping fails", () => {
  test.each([
    ["an outage", { status: 503, body: {} }],
    ["an answer that is no list", "I cannot help."],
  ])("%s costs no result, and the failures are grouped with a later window", async (_, answer) => {
    const shop = await openShop();
    shop.chat.options.group = () => answer;
    expect(await shop.live([REFUND, REFUND])).toMatchObject({ status: "completed" });
    expect((await shop.list()).notes).toEqual([expect.stringContaining("still to be grouped: 1")]);

    shop.chat.options.group = groupByBug;
    await shop.live([]);
    expect(await shop.list()).toMatchObject({ issues: [{ picks: 2 }], notes: [] });
  });

  test("a run that the model keeps refusing is given up, and holds up no other", async () => {
    const shop = await openShop();
    shop.chat.options.group = (asked) => (JSON.stringify(asked).includes("poison") ? "No." : groupByBug(asked));
    await shop.live([withBug("poison")]);
    for (let hour = 0; hour < 3; hour++) await shop.live([REFUND]);
    expect(await shop.list()).toMatchObject({ issues: [{ picks: 3 }], remainder: { ungrouped: 1 } });
  });

  test("grouping is held to the cap on tokens, and counts against it", async () => {
    const shop = await openShop({ maxTokensPerDay: 1_000_000 });
    const { tokens } = await shop.live([REFUND, REFUND], 2);
    const ledger = JSON.parse(shop.state.documents.get("spending/support.json").text);
    const spent = Object.values(ledger.tokens).reduce((sum, one) => sum + one.tokens, 0);
    expect(spent).toBe(tokens + shop.chat.groupings[0].tokens);

    shop.configure({ issues: false });
    await shop.live([REFUND], 1);
    shop.configure({ issues: true, maxTokensPerDay: spent });
    expect((await shop.spotcheck.groupIssues()).problems).toEqual([expect.stringContaining("maxTokensPerDay")]);
    expect(shop.chat.groupings).toHaveLength(1);
  });

  test("a kill at any write loses no more than the call in flight", async () => {
    for (let writes = 0, isDone = false; !isDone; writes++) {
      const shop = await openShop({ issues: false });
      await shop.live([REFUND, REFUND, ADDRESS], 3);
      shop.configure({ issues: true });
      let left = writes;
      const write = (...call) => (left-- > 0 ? shop.results.write(...call) : Promise.reject(new Error("Killed")));
      const dying = shop.open({ results: { ...shop.results, write }, state: shop.state });
      isDone = await dying.groupIssues().then(
        () => true,
        () => false,
      );
      const wasStored = shop.results.documents.get("issues/support.json").text.includes(titleOf("refund"));
      const calls = shop.chat.groupings.length;

      shop.clock.at += HOUR;
      await shop.spotcheck.groupIssues();
      expect(await shop.list()).toMatchObject({ issues: [{ id: "i1", picks: 2 }], remainder: { picks: 1 }, notes: [] });
      expect(shop.chat.groupings.length - calls).toBe(wasStored ? 0 : 1);
    }
  });

  test("two workers pay once", async () => {
    const shop = await openShop({ issues: false });
    await shop.live([REFUND, REFUND]);
    shop.configure({ issues: true });
    await Promise.all([shop.spotcheck.groupIssues(), shop.spotcheck.groupIssues()]);
    expect(offered(shop)).toEqual([2]);
  });

  test("a damaged list of issues costs no result", async () => {
    const shop = await openShop();
    await shop.results.write("issues/support.json", "{");
    expect(await shop.live([REFUND])).toMatchObject({ status: "completed" });
    expect((await shop.list()).notes.join()).toContain("issues/support.json is not JSON");
  });
});

describe("with no model", () => {
  test("each kind of tool error and each exception is an issue, counted over the whole pool", async () => {
    const shop = await openShop({ hasJudge: false, maxTraces: 6 });
    const seats = Array.from({ length: 10 }, (_, n) => failingCall(`Error: not enough seats on flight HAT${n}0`));
    const users = ["Ana Silva", "bo_li"].map((name) => failingCall({ error: `no user ${name} here` }, { name }));
    const crashes = [1, 2, 3].map(() => ({ failed: true, exception: "TimeoutError" }));
    await shop.live([...seats, ...users, ...crashes, { failed: true, exception: "KeyError" }], 100);

    expect((await shop.list()).issues).toMatchObject([
      { title: "`book` returns: not enough seats on flight …", share: { estimate: expect.closeTo(0.1) } },
      { title: "Crashes with `TimeoutError`", picks: 0, traceIds: [13, 14, 15].map(traceId) },
      {
        title: "`book` returns: no user … here",
        share: { estimate: expect.closeTo(0.02) },
      },
    ]);
    await shop.live([{ failed: true, exception: "KeyError" }]);
    expect((await shop.list()).issues.at(-1)).toMatchObject({
      title: "Crashes with `KeyError`",
      firstSeen: "2026-12-01T00:30:00.000Z",
    });
  });

  test("the picks of an earlier release's runs are grouped afterwards", async () => {
    const shop = await openShop({ hasJudge: false });
    await shop.live([1, 2].map((n) => failingCall(`Error: seat ${n}A is taken`)));
    const dropSymptoms = (json) =>
      JSON.stringify(JSON.parse(json, (key, value) => (key === "symptoms" ? undefined : value)));
    for (const [key, { text }] of shop.results.documents) {
      if (key.includes("issues")) await shop.results.remove(key);
      if (key.endsWith("summary.json")) await shop.results.write(key, dropSymptoms(text));
      if (key.endsWith("items.jsonl"))
        await shop.results.write(key, text.trim().split("\n").map(dropSymptoms).join("\n"));
    }
    await shop.spotcheck.groupIssues();
    expect((await shop.list()).issues).toMatchObject([
      { title: "`book` returns: seat … is taken", picks: 2, share: { estimate: expect.closeTo(0.2) } },
    ]);
  });
});

describe("privacy", () => {
  test("with storeContent off, no model is asked and no error's wording is stored", async () => {
    const shop = await openShop({ storeContent: false });
    await shop.live([REFUND, REFUND, failingCall("Error: sold out"), failingCall("Error: sold out")]);
    expect(titles(await shop.list())).toEqual(["`book` returns an error"]);
    expect(shop.chat.groupings).toEqual([]);
    expect(storedText(shop)).not.toContain("sold out");
  });

  test("an error that no pick has is worded from a trace, until that trace's user is erased", async () => {
    const shop = await openShop({ hasJudge: false });
    const crashed = (user) => ({ ...failingCall("Error: sold out"), failed: true, userIds: [user] });
    await shop.live([crashed("u1"), crashed("u2")]);
    expect(titles(await shop.list())).toContain("`book` returns: sold out");
    await shop.spotcheck.erase({ user: ["u1"] });
    expect(storedText(shop)).not.toContain("sold out");
  });

  test("history is grouped under today's redaction", async () => {
    const shop = await openShop({ issues: false });
    await shop.live([withBug("refund to ana@example.com"), REFUND]);
    shop.configure({ issues: true, redact: true });
    await shop.spotcheck.groupIssues();
    expect(shop.chat.groupings[0].user).toContain("bug-refund to");
    expect(shop.chat.groupings[0].user).not.toContain("ana@example.com");
  });

  test("erasing a pick removes the titles worded from it, and the issue is named anew under its id", async () => {
    const shop = await openShop();
    await shop.live([withBug("zebra"), withBug("zebra"), withBug("zebra")]);
    await shop.live([withBug("lonely")]);
    await shop.spotcheck.erase({ traceId: [1, 11].map(traceId) });
    expect(storedText(shop)).not.toContain(titleOf("zebra"));

    await shop.live([withBug("zebra")]);
    expect(shop.chat.groupings.at(-1).user).not.toContain("lonely");
    expect((await shop.list()).issues).toMatchObject([{ id: "i1", title: titleOf("zebra"), picks: 4 }]);
  });
});

describe("the command line", () => {
  async function openFolder() {
    const out = scratchFolder();
    const shop = await openShop({ stores: folderStores(out) });
    await shop.live([REFUND, REFUND, REFUND, ADDRESS, ADDRESS, withBug("other")]);
    return (...args) => shop.cli(...args, "--out", out);
  }

  test("issues prints the most traffic first, and the remainder", async () => {
    const cli = await openFolder();
    expect((await cli("issues")).stdout).toMatch(/refund wrong +│ 30%[^]*address wrong +│ 20%[^]*in no issue\) +│ 10%/);
    expect((await cli("issues", "--json")).json[0]).toMatchObject({
      agent: "support",
      state: "open",
      share: { estimate: expect.closeTo(0.3), low: expect.any(Number), high: expect.any(Number) },
      picks: 3,
      firstSeen: "2026-12-01T00:30:00.000Z",
    });
  });

  test("rename, merge and ignore hold, and --where takes an id that was merged away", async () => {
    const cli = await openFolder();
    const [refund, address] = (await cli("issues", "--json")).json.map(({ id }) => id);
    const exportIssue = async (id) => (await cli("export", "--where", `issue=${id}`)).stdout.trim().split("\n");
    expect(await exportIssue(address)).toHaveLength(2);

    await cli("issues", "rename", refund, "Mishandles orders");
    await cli("issues", "merge", refund, address);
    await cli("issues", "ignore", address);
    expect((await cli("issues", "--json")).json).toMatchObject([
      { id: refund, title: "Mishandles orders", state: "ignored", picks: 5, share: { estimate: expect.closeTo(0.5) } },
    ]);
    expect(await exportIssue(address)).toHaveLength(5);
    expect((await cli("explain", "--where", `issue=${address}`, "--json")).json).toMatchObject([{ runs: 1 }]);
    await cli("issues", "ignore", refund, "--undo");
    expect((await cli("issues", "--json")).json[0].state).toBe("open");
  });

  test.each([
    [["issues", "ignore", "i9"], 'no issue "i9"'],
    [["issues", "merge", "i1", "i1"], "the same issue"],
    [["issues", "rename", "i1", " "], "a title of 1 to 200"],
    [["export", "--where", "issue=i9"], 'no issue "i9"'],
  ])("%j is refused", async (args, message) => {
    const cli = await openFolder();
    expect(await cli(...args)).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
  });
});
