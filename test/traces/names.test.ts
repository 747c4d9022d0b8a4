// Names and ids that differ only in spaces, Unicode form or a UUID's dashes are the same.
import { expect, test } from "vitest";
import { HOUR } from "../../src/util/time.ts";
import { traceId } from "../support/builders.ts";
import { cliWithServices, toOtlpLines } from "../support/cli.ts";
import { openContents } from "./files/opened.ts";
import { agentSpans, anAgentSpan, scanSource, startLogsSource, WINDOW } from "./logs/support.ts";

const NAME = "café (bar) desk";
const SPELLINGS = [NAME, ` ${NAME}\n`, NAME.normalize("NFD"), "café\u00a0(bar)  desk"];
const SPANS = [...SPELLINGS, "cafe (bar) desk", `${NAME}s`].map((agent, i) =>
  anAgentSpan({ n: i + 1, agent, attributes: { "gen_ai.conversation.id": i % 2 ? " c1 " : "c1" } }),
);

test.each(SPELLINGS)("the name %j finds all its spellings, in a file and in Log Analytics", async (name) => {
  const { api, source } = await startLogsSource();
  api.addSpans(SPANS);
  const files = await openContents(toOtlpLines(SPANS));
  expect(files.agents).toHaveLength(3);
  const whole = { rules: { unit: "conversation", idleMinutes: 15 }, window: { ...WINDOW, to: WINDOW.to + HOUR } };
  for (const one of [source, files]) {
    const { pool } = await scanSource(one, { match: { name } });
    expect(pool.map(({ agentName }) => agentName)).toEqual(SPELLINGS.map(() => NAME));
    expect((await scanSource(one, { match: { name }, ...whole })).pool).toMatchObject([{ turns: { length: 4 } }]);
  }
});

test("a trace id may be given as a UUID, to judge it and to erase it", async () => {
  const uuid = traceId(1).replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
  const cli = await cliWithServices({ spans: agentSpans(2) });
  const { json } = await cli.spotcheck("run", "--agent", "support", "--json", "--trace-ids", cli.file("ids.txt", uuid));
  expect(await cli.readItems(json[0])).toMatchObject([{ traceId: traceId(1), userText: "Where is order 1?" }]);
  expect((await cli.spotcheck("erase", "--trace-id", uuid, "--json")).json).toMatchObject([{ traceIds: [traceId(1)] }]);
});
