import { describe, expect, it } from "vitest";
import { explainPick, updateMemory } from "../../src/sampling/draw.ts";
import {
  seededRandom,
  draw,
  makeInteractions,
  LATIN,
  lettersFrom,
  getRowIndex,
  makePool,
  range,
  requests,
  sampleRows,
  countSubjects,
} from "./requests.ts";

const UNUSUAL = [
  "My parcel smells strongly of petrol",
  "Please erase everything you know about me",
  "Können Sie auch nach Österreich liefern?",
  "I was billed twice last Thursday",
  "Do you sell spare wheels for wheelchairs?",
].map((userText) => ({ userText, unusual: true }));

const countPicks = (rows, key) => rows.filter((row) => row[key]).length;

describe("diverse picks", () => {
  it.each([
    ["Latin", {}],
    ["Cyrillic", { alphabet: lettersFrom(0x430, 32) }],
    ["Arabic", { alphabet: lettersFrom(0x628, 18) }],
    ["Korean", { alphabet: lettersFrom(0xac00, 500), wordLength: 3 }],
    ["Chinese", { alphabet: lettersFrom(0x4e00, 2000), wordLength: 2, space: "" }],
    ["rare Chinese", { alphabet: lettersFrom(0x20000, 2000), wordLength: 2, space: "" }],
    ["Japanese kana", { alphabet: lettersFrom(0x3042, 80), wordLength: 4, space: "" }],
    ["Thai", { alphabet: lettersFrom(0xe01, 46), wordLength: 5, space: "" }],
  ])("reach the rare subjects in %s script", (_, language) => {
    expect(countSubjects(sampleRows(requests(language), { budget: 25 }))).toBeGreaterThanOrEqual(19);
  });

  const { randomWord, oneOf } = seededRandom("variants");
  const hex = (length) => randomWord("0123456789abcdef".split(""), length);
  it.each([
    [
      "case and punctuation",
      () =>
        ["where", "is", "my", "order"]
          .map((word) => oneOf([word, word.toUpperCase()]) + oneOf(["", ",", "!?", "…", " -"]))
          .join(" "),
    ],
    ["numbers", (i) => `Where is my order ${i}, placed on 2026-11-${i % 30} for $${i}.50?`],
    ["ids", () => `Where is my order ${hex(8)}-${hex(4)}-4${hex(3)}-${hex(12)}?`],
    ["codes of letters", () => `Where is my order ${randomWord(LATIN, 6).toUpperCase()}?`],
    ["addresses", () => `Send the receipt for my order to ${randomWord(LATIN, 5)}.${randomWord(LATIN, 7)}@example.com`],
    ["numbers in Chinese", (i) => `我的订单${i}${oneOf(["", "，", " "])}什么时候能送到${oneOf(["？", "。", ""])}`],
  ])("are not spent on one request that differs in %s", (_, variant) => {
    const variants = range(1000).map((i) => ({ userText: variant(i), variant: true }));
    expect(countPicks(sampleRows([...variants, ...UNUSUAL], { budget: 7 }), "unusual")).toBe(5);
    expect(countPicks(sampleRows([...variants, ...requests()]), "variant")).toBeLessThanOrEqual(2);
  });

  it.each([
    ["one template", 1, 300],
    ["one template of 3,000 words", 1, 3000],
    ["one of three templates", 3, 100],
  ])("see what differs when every request is wrapped in %s", (_, kinds, length) => {
    const templates = range(kinds).map(() =>
      range(length)
        .map(() => randomWord(LATIN, 7))
        .join(" "),
    );
    const wrapped = requests({ count: 400 }).map((row) => ({
      ...row,
      userText: `${oneOf(templates)} ${row.userText} Be brief.`,
    }));
    expect(countSubjects(sampleRows(wrapped, { budget: 25 }))).toBeGreaterThanOrEqual(18);
  });

  it("find the unusual requests under a template that hides one routine request", () => {
    const template = range(200)
      .map(() => randomWord(LATIN, 7))
      .join(" ");
    const rows = [...range(500).map((i) => ({ userText: `Where is order ${i}?` })), ...UNUSUAL];
    const wrapped = rows.map((row) => ({ ...row, userText: `${template} ${row.userText}` }));
    expect(countPicks(sampleRows(wrapped, { budget: 6 }), "unusual")).toBe(5);
  });

  const mash = (words) =>
    range(words)
      .map(() => randomWord(LATIN, oneOf([2, 4, 5, 7, 9])))
      .join(" ");
  it.each([
    ["random letters", () => mash(oneOf([1, 3, 8, 40]))],
    ["random ideographs", () => randomWord(lettersFrom(0x4e00, 5000), 20)],
    ["a request with noise after it", (row) => `${row.userText} ${mash(12)}`],
  ])("leave most of the budget to real requests when a tenth of the traffic is %s", (_, noise) => {
    const real = requests();
    const noisy = real.slice(-150).map((row) => ({ userText: noise(row), noise: true }));
    const sample = sampleRows([...real, ...noisy], { budget: 25 });
    expect(countPicks(sample, "noise")).toBeLessThanOrEqual(5);
    expect(countSubjects(sample)).toBeGreaterThanOrEqual(18);
  });

  it("include a rarely called tool and a rare failure, though the request is ordinary", () => {
    const call = (name, outcome) => ({ toolCalls: [{ name, arguments: {}, outcome }], answer: `${name} ${outcome}` });
    const rows = requests().map((row) => ({ ...row, ...call("search", "succeeded") }));
    rows.push({ ...rows[100], ...call("refund", "succeeded") }, { ...rows[101], ...call("search", "failed") });
    const interactions = makeInteractions(rows);
    const signals = draw(makePool(interactions), { budget: 10 }).flatMap(
      (pick) => explainPick(pick, interactions[getRowIndex(pick)]).signals,
    );
    expect(signals).toEqual(expect.arrayContaining(["tool:refund", "failed:tools_succeeded"]));
  });

  it("say how far they were and what was rare, while a pick itself holds no text", () => {
    const interactions = makeInteractions([
      ...range(40).map((i) => ({ userText: `Where is my order ${i}?` })),
      { userText: "Where is my 2nd TROMBONE?" },
    ]);
    const picks = draw(makePool(interactions), { budget: 3 });
    const [first, second, third] = picks.map((pick) => explainPick(pick, interactions[getRowIndex(pick)]));
    expect(first.distance).toBe(1);
    expect(second.distance).toBeCloseTo(0.4, 0.7);
    expect(second.signals).toEqual(["trombone"]);
    expect(third).toEqual({ distance: 0, signals: [] });
    expect(JSON.stringify(picks)).not.toMatch(/trombone/i);
  });

  it.each([
    [
      "the longest rare words, in their order",
      "Is it ok if an aardvark is in my kayak or canoe?",
      ["aardvark", "kayak", "canoe"],
    ],
    ["a whole phrase where there are no spaces", "我的订单 OK 电动滑板车，头盔", ["电动滑板车", "头盔"]],
  ])("name %s", (_, userText, signals) => {
    const routine = range(12).map((i) => ({ userText: `我的订单 ok ${lettersFrom(0x430, 12)[i]}` }));
    const interactions = makeInteractions([{ userText }, ...routine]);
    const pick = draw(makePool(interactions), { budget: 12 }).find((one) => getRowIndex(one) === 0);
    expect(explainPick(pick, interactions[0]).signals).toEqual(signals);
  });
});

describe("the memory of picks", () => {
  it("sends later windows' diverse picks to subjects that have not been judged", () => {
    const subjectsOverWindows = (keep) => {
      let memory = [];
      const picked = range(4).flatMap(() => {
        const rows = requests({ subjects: 40, count: 600 });
        const picks = draw(makePool(makeInteractions(rows)), { budget: 10, memory });
        memory = keep(memory, picks);
        return picks.map((pick) => rows[getRowIndex(pick)]);
      });
      return countSubjects(picked);
    };
    expect(subjectsOverWindows(() => [])).toBe(10);
    expect(subjectsOverWindows(updateMemory)).toBeGreaterThanOrEqual(36);
  });

  it("never changes a sample that is all random", () => {
    const pool = makePool(makeInteractions(requests({ count: 300 })));
    const picks = draw(pool, { randomShare: 1 });
    expect(draw(pool, { randomShare: 1, memory: updateMemory([], picks) })).toEqual(picks);
  });

  it("keeps the newest 1,200 signatures, each once", () => {
    const old = range(1200).map(String);
    const memory = updateMemory(old, [{ signature: "5" }, { signature: "new" }, { signature: "new" }]);
    expect(memory).toEqual([...old.slice(1, 5), ...old.slice(6), "5", "new"]);
  });

  it("ignores signatures of a scheme that it does not know", () => {
    const pool = makePool(makeInteractions(requests({ count: 300 })));
    const later = updateMemory([], draw(pool)).map((signature) => signature.replace("m1:", "m9:"));
    expect(draw(pool, { memory: [...later, "m1:short", ""] })).toEqual(draw(pool));
  });
});
