// How much personal data redaction removes, what else it changes, and how its time grows on hostile text.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { redactSettingSchema } from "../src/config/redaction.ts";
import { percent } from "../src/util/text.ts";
import { loadRedactor } from "../src/traces/redaction/redact.ts";
import { sumBy } from "../src/util/collections.ts";
import { loadTrafficTool, mean, printTable } from "./support.ts";

const TYPES = ["EMAIL_ADDRESS", "CREDIT_CARD", "IBAN_CODE", "US_SSN", "IP_ADDRESS", "PHONE_NUMBER"];
const BUSINESS_VALUE =
  /#W\d+|\b\d{4}-\d\d-\d\d\b|\$[\d,]+(?:\.\d+)?|\b(?=[A-Z]*\d)[A-Z\d]{6}\b|\b[a-z_]+_\d{4,7}\b|"\d{10}"/g;
const HOSTILE = [
  "1",
  "1 ",
  "1234 ",
  "a",
  "a.",
  "a@",
  "ab:",
  "GB12 ",
  "eyJ",
  "://a:",
  "password=",
  "xoxb-",
  "https://",
  '"',
  "_authToken=",
  "+1 ",
];

/** BENCH_PYTHON names a Python that has `presidio-analyzer`. */
function presidio(texts: string[]): string[] | undefined {
  const script = fileURLToPath(new URL("presidio_patterns.py", import.meta.url));
  const { BENCH_PYTHON: python } = process.env;
  return (
    python &&
    JSON.parse(execFileSync(python, [script], { input: JSON.stringify(texts), maxBuffer: 2 ** 28 }).toString())
  );
}

export async function redaction(dataDir: string): Promise<void> {
  const tool = await loadTrafficTool(dataDir);
  const redactor = await loadRedactor(redactSettingSchema.parse(true));
  const redact = (value) => redactor([value])(value);
  const measure = (what, texts, share) => {
    const theirs = presidio(texts);
    return { what, Spotcheck: percent(share(texts.map(redact))), Presidio: theirs ? percent(share(theirs)) : "-" };
  };

  const rows = tool.readCorpus(join(dataDir, "personal/presidio_synth.jsonl"));
  const table = TYPES.map((type) => {
    const spans = rows.flatMap(({ text, spans }) =>
      spans.filter((span) => span.type === type).map(({ start, end }) => ({ text, value: text.slice(start, end) })),
    );
    // A value counts as gone only if both its start and its end are. The same letters may stand elsewhere, in a name.
    const isGone = (after, i) => {
      const { text, value } = spans[i];
      return [value.slice(0, 7), value.slice(-7)].every(
        (piece) => after.split(piece).length < text.split(piece).length,
      );
    };
    return measure(
      `${type} gone, of ${spans.length}`,
      spans.map(({ text }) => text),
      (after) => mean(after.map(isGone).map(Number)),
    );
  });
  const phones = rows.flatMap(({ text, spans }) =>
    spans.filter(({ type }) => type === "PHONE_NUMBER").map(({ start, end }) => `It is ${text.slice(start, end)}.`),
  );
  table.push(
    measure("The same phone numbers with no cue", phones, (after) =>
      mean(after.map((text) => Number(!/\d\d/.test(text)))),
    ),
  );
  for (const corpus of ["banking77", "clinc150"]) {
    const texts = tool.readCorpus(join(dataDir, `utterances/${corpus}.jsonl`)).map(({ text }) => text);
    table.push(
      measure(`${corpus} changed, of ${texts.length}`, texts, (after) =>
        mean(after.map((text, i) => Number(text !== texts[i]))),
      ),
    );
  }
  printTable("Redaction, beside Presidio's pattern recognisers", table);

  const survival = ["tau_airline_gpt-4o", "tau2_gpt-4.1"].map((corpus) => {
    const count = (value) => JSON.stringify(value).replaceAll("\\", "").match(BUSINESS_VALUE)?.length ?? 0;
    const conversations = tool.readCorpus(join(dataDir, `agents/${corpus}.jsonl`));
    return { corpus, before: sumBy(conversations, count), after: sumBy(conversations.map(redact), count) };
  });
  printTable("Ids, dates and amounts", survival);

  const seconds = (text) => {
    const started = performance.now();
    redact(text);
    return (performance.now() - started) / 1000;
  };
  const growth = HOSTILE.map((piece) => {
    const [small, large] = [50_000, 500_000].map((chars) => seconds(`@ ${piece.repeat(chars / piece.length)}`));
    return {
      repeated: JSON.stringify(piece),
      "500 KB, s": large.toFixed(2),
      "times 50 KB": (large / small).toFixed(1),
    };
  });
  printTable("Hostile text", growth);
}
