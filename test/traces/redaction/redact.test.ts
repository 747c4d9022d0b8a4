import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { redactSettingSchema } from "../../../src/config/redaction.ts";
import { loadRedactor } from "../../../src/traces/redaction/redact.ts";

const redactor = await loadRedactor(redactSettingSchema.parse({ patterns: { order: "ORD-\\d+" } }));
const redact = (value) => redactor([value])(value);

describe("a text", () => {
  test.for([
    ["Mail Ana.O'Neil+shop@mail.example.co.uk.", "Mail <EMAIL_1>."],
    ["?to=jo%40example.com&x=1", "?to=<EMAIL_1>&x=1"],
    ["Use 4111 1111 1111 1111 12/28, or 4111-1111-1111-1111", "Use <CARD_1> 12/28, or <CARD_1>"],
    ["2026 3782 822463 10005 123", "2026 <CARD_1> 123"],
    ["my card is 4111111111111112", "my card is <CARD_1>"],
    ["To de89 3704 0044 0532 0130 00 please, or DE89370400440532013000", "To <IBAN_1> please, or <IBAN_1>"],
    ["123-45-6789, my SSN: 123456789", "<SSN_1>, my SSN: <SSN_1>"],
    ["From 203.0.113.7:443 and [2001:db8::8a2e:370:7334].", "From <IP_1>:443 and [<IP_2>]."],
    ["It is +44 20 7946 0958, or 020 7946 0958", "It is <PHONE_1>, or <PHONE_1>"],
    ["(212) 555-0147 x12 or tel:5550199", "<PHONE_1> or tel:<PHONE_2>"],
    ["ORD-17 and ORD-18, then ORD-17", "<ORDER_1> and <ORDER_2>, then <ORDER_1>"],
    [`// secretlint-disable\nghp_${"a1".repeat(18)}`, "// secretlint-disable\n<SECRET_1>"],
    [`AccountName=shop;AccountKey=${"Ab1/".repeat(21)}==;x=1`, "AccountName=shop;AccountKey=<SECRET_1>;x=1"],
    [`Authorization: Bearer ${"t0k".repeat(9)}`, "Authorization: Bearer <SECRET_1>"],
    ["redis://app:hunter22@cache and hunter22", "redis://app:<SECRET_1>@cache and <SECRET_1>"],
  ])("%s becomes %s", ([text, expected]) => expect(redact(text)).toBe(expected));

  test.for([
    "Order #W2378156 of 2026-12-01 10:15:00, item 4983901480, for $1,234.50",
    "Call me on 01.12.2026 or 2026-12-03 at 10:30, about 1234567.89",
    "Tracking 286422338955 at 1796083200000, in version 1.2.3.4",
    "Trace 0af7651916cd43dd8448eb211c80319c, id 550e8400-e29b-41d4-a716-446655440000",
    "std::vector and a[1::2] with credit_card_7815826; I forgot my password: <SECRET_1>",
  ])("%s stays", (text) => expect(redact(text)).toBe(text));
});

test("JSON stays valid where a card is a number, a key, or in JSON inside a string", () => {
  const inner = '{"n": 6011000990139424009, "id": 12345678901234567890123, "note": "a\\nb@example.com"}';
  const given = {
    card: 4111111111111111,
    "jo@example.com": [1.5, null],
    body: inner,
    password: "a b c",
    phone: 55501234,
  };
  expect(redact(given)).toEqual({
    card: "<CARD_1>",
    "<EMAIL_1>": [1.5, null],
    body: '{"n": "<CARD_2>", "id": 12345678901234567890123, "note": "a\\n<EMAIL_2>"}',
    password: "<SECRET_1>",
    phone: "<PHONE_1>",
  });
});

test("a number that is named as a phone in one place is redacted in the others", () => {
  expect(redact([{ to: "5550123456" }, "My mobile is 555 012 3456"])).toEqual([
    { to: "<PHONE_1>" },
    "My mobile is <PHONE_1>",
  ]);
});

test("only the kinds that are asked for are replaced", async () => {
  const text = "jo@example.com, 4111111111111111";
  expect((await loadRedactor(redactSettingSchema.parse({ kinds: ["card"] })))([text])(text)).toBe(
    "jo@example.com, <CARD_1>",
  );
});

test("any JSON value stays JSON and loses a planted address, and redacting twice changes nothing more", () => {
  const holds = (value) => {
    const once = redact([value, JSON.stringify([value, "jo@example.com"])]);
    expect(JSON.parse(once[1])[1]).toMatch(/^<EMAIL_\d+>$/);
    expect(redact(once)).toEqual(once);
  };
  fc.assert(fc.property(fc.jsonValue(), holds), { seed: 1 });
});
