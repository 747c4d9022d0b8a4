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
    ["<CARD_1> or 4111111111111111", "<CARD_1> or <CARD_2>"],
    // Other languages and scripts.
    ["Tel. 030/12345678 oder (02206) 53656", "Tel. <PHONE_1> oder <PHONE_2>"],
    ["mi móvil: 612 34 56 78", "mi móvil: <PHONE_1>"],
    ["(11) 91234-5678 или 8 (912) 345-67-89", "<PHONE_1> или <PHONE_2>"],
    ["رقم هاتفي ٠٥٠١٢٣٤٥٦٧", "رقم هاتفي <PHONE_1>"],
    ["電話は０９０－１２３４－５６７８です", "電話は<PHONE_1>です"],
    [
      "卡号是4111111111111111邮箱是li@example.com地址是203.0.113.9谢谢",
      "卡号是<CARD_1>邮箱是<EMAIL_1>地址是<IP_1>谢谢",
    ],
    ["राम@उदाहरण.भारत", "<EMAIL_1>"],
    ["Passwort: geheim123", "Passwort: <SECRET_1>"],
    ["Ana, 612 34 56 78. Raj, 98765 43210. Li, 9123 4567.", "Ana, <PHONE_1>. Raj, <PHONE_2>. Li, <PHONE_3>."],
    ["Try 512 345 678, or 71-33-52-24, or (37) 788-064", "Try <PHONE_1>, or <PHONE_2>, or <PHONE_3>"],
    // As people type, paste and say them.
    ["Jo,212–555–0147,212-555-0148 212-555-0149", "Jo,<PHONE_1>,<PHONE_2> <PHONE_3>"],
    ["the one I gave—555-123-2002—and mine–123-45-6789", "the one I gave—<PHONE_1>—and mine–<SSN_1>"],
    ["whatsapp:+14155238886", "whatsapp:<PHONE_1>"],
    ["4111 - 1111 - 1111 - 1111 or 4 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1", "<CARD_1> or <CARD_1>"],
    ["It is 560472701120", "It is <CARD_1>"],
    ["IBAN DE 89 3704 0044 0532 0130 01", "IBAN <IBAN_1>"],
    [String.raw`{'note': 'x\n4111111111111111\n123-45-6789'}`, String.raw`{'note': 'x\n<CARD_1>\n<SSN_1>'}`],
    ["password='correct horse'; Pwd=p@ss,w0rd&x;a=b", "password='<SECRET_1>'; Pwd=<SECRET_2>;a=b"],
    ["**Password:** hunter22, my API key is 3f9a8b7c", "**Password:** <SECRET_1>, my API key is <SECRET_2>"],
    ["CI_TOKEN=abcdef1234567890 postgres://u:p@ss1@host/db", "CI_TOKEN=<SECRET_1> postgres://u:<SECRET_2>@host/db"],
    ["-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n\nMIIE\n-----END RSA PRIVATE KEY-----", "<SECRET_1>"],
    ["My PIN is 4821. Change my pin to 7305!", "My PIN is <SECRET_1>. Change my pin to <SECRET_2>!"],
    [
      "exp 12/28 cvv737, security code: 7373, OTP ４８２１９０",
      "exp 12/28 cvv<SECRET_1>, security code: <SECRET_2>, OTP <SECRET_3>",
    ],
    ["Forgot password: contact us, by contact form", "Forgot password: <SECRET_1> us, by contact form"],
  ])("%s becomes %s", ([text, expected]) => expect(redact(text)).toBe(expected));

  test.for([
    "Order #W2378156 of 2026-12-01 10:15:00, item 4983901480, for $1,234.50",
    "Call me on 01.12.2026 or 2026-12-03 at 10:30, about 1234567.89",
    "Tracking 286422338955 at 1796083200000, in version 1.2.3.4",
    "Trace 0af7651916cd43dd8448eb211c80319c, id 550e8400-e29b-41d4-a716-446655440000",
    "std::vector and a[1::2] with credit_card_7815826; I forgot my password: <SECRET_1>",
    "I called about order 12345678, invoice 0123-456789, in MA 02134-1234",
    "My card was charged for order 123456789012345",
    "Batch 20240515103007, tracking number 560472701120, logo@2x.png, Chrome/120.0.0.0",
    "It costs 125 430 250 € or EUR 125 430 251, up from 1 254 302, for 125 000 000 people",
    "Draw 12 34 56 78 on 15 2026 314, order 612 34 56 78, row 11 22 33 44 55 66 77 88 99 12 345 6789",
    "Flight 123 4567 departs, status 404 1234 bytes, size 1280 720, room 12 345 67",
    "Ship to PIN code 560001, spin 1200, pin 13, a PIN of 4 digits, my pin was 2026-12-01",
    "Args: api_key: string. Reset your password: https://example.com/reset",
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

test("a field says what its value is, also from the object around it, unless it can hold anything", () => {
  expect(redact([{ phone: { number: "5550123456" } }, { name: "password", value: "hunter" }])).toEqual([
    { phone: { number: "<PHONE_1>" } },
    { name: "password", value: "<SECRET_1>" },
  ]);
  const ids = { message: "Parcel 12345678 left", call_id: "12345679", card_id: "123456789012345", token: "USDT" };
  expect(redact(ids)).toEqual(ids);
});

test("a PIN or security code is known by its field, or by a cue elsewhere in the subject", () => {
  expect(
    redact(["My pin: 4821", { code: "4821", cardCvv: 737, new_pin: "7305", cents: 1737, pincode: 560001 }]),
  ).toEqual([
    "My pin: <SECRET_1>",
    { code: "<SECRET_1>", cardCvv: "<SECRET_2>", new_pin: "<SECRET_3>", cents: 1737, pincode: 560001 },
  ]);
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
