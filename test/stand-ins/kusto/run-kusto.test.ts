import { describe, expect, it } from "vitest";
import { INGESTED_AT, KustoError, runKusto } from "./run-kusto.ts";

const now = Date.parse("2026-12-01T12:00:00Z");
const tables = {
  pets: {
    schema: "(name:string, legs:int, born:datetime, tags:dynamic)",
    rows: [
      { name: "Rex", legs: 4, born: now - 60_000, tags: { kind: "dog" }, [INGESTED_AT]: now },
      { name: "Tom cat", legs: 4, born: now - 7_200_000, tags: '{"kind":"c', [INGESTED_AT]: now },
      { name: "Polly", born: now, [INGESTED_AT]: now },
    ],
  },
};
const run = (query) => runKusto(query, tables, { now }).rows;
const names = (condition) => run(`pets | where ${condition}`).map((row) => row.name);

describe("the Kusto stand-in", () => {
  it.each([
    ["born > ago(1h)", ["Rex", "Polly"]],
    ["born between (datetime(2026-12-01T09:00:00Z) .. datetime(2026-12-01 11:00))", ["Tom cat"]],
    ['name has "CAT"', ["Tom cat"]],
    ['name has "ca"', []],
    ['name startswith "r"', ["Rex"]],
    ['name startswith_cs "r"', []],
    ['name !contains "o"', ["Rex"]],
    ['tostring(tags["kind"]) == ""', ["Tom cat", "Polly"]],
    ['parse_json(tostring(tags)).kind == "dog"', ["Rex"]],
    ["legs < 5", ["Rex", "Tom cat"]],
    ["legs / 3 == 1", ["Rex", "Tom cat"]],
    ["name in (pets | top 1 by born | project name)", ["Polly"]],
    ['column_ifexists("wings", name) == "Rex"', ["Rex"]],
  ])("evaluates %s", (condition, expected) => expect(names(condition)).toEqual(expected));

  it("summarizes by key, and gives one row for no rows when there is no key", () => {
    expect(run("pets | summarize count(), least = min(name) by legs | order by legs asc")).toEqual([
      { legs: null, count_: 1, least: "Polly" },
      { legs: 4, count_: 2, least: "Rex" },
    ]);
    expect(run("pets | take 0 | summarize n = count(), most = max(legs)")).toEqual([{ n: 0, most: null }]);
  });

  it("gives queries of one shape each their own values", () => {
    const query = (name, legs) =>
      `union isfuzzy=true fish, pets | where name == "${name}" | project legs = legs + ${legs}`;
    expect([run(query("Rex", 1)), run(query("Tom cat", 100))]).toEqual([[{ legs: 5 }], [{ legs: 104 }]]);
  });

  it("knows the ingestion time only while rows are in their table", () => {
    expect(run("pets | where ingestion_time() == now() | count")).toEqual([{ Count: 3 }]);
    expect(run("union pets, pets | where isnotnull(ingestion_time()) | count")).toEqual([{ Count: 0 }]);
  });

  it("drops a fuzzy union's missing operand, and still checks the columns", () => {
    const query = "union isfuzzy=true (pets | project name), (fish | where fins > 1 | project name, fins)";
    expect(run(query)).toHaveLength(3);
    expect(() => run(`${query} | where fins > 2`)).toThrow(KustoError);
  });

  it.each([
    "fish",
    "pets | where Name == 'Rex'",
    "pets | where name > 'a'",
    "pets | summarize count() by tags",
    "pets |",
  ])("refuses %s", (query) => expect(() => run(query)).toThrow(KustoError));

  it.each(["pets | take 0 | mv-expand tags", "pets | take 0 | where reverse(name) == ''"])(
    "will not guess at %s",
    (query) => expect(() => run(query)).toThrow(/does not know/),
  );
});
