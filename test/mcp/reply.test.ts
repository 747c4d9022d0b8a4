import { expect, test } from "vitest";
import { MAX_REPLY_BYTES, toReply, untrusted } from "../../src/mcp/reply.ts";

test("a result of any size gives whole JSON that fits, and says that it was cut", () => {
  const [{ text }] = toReply({ rows: Array.from({ length: 5000 }, () => untrusted("語".repeat(2000))) }).content;
  expect(Buffer.byteLength(text)).toBeLessThanOrEqual(MAX_REPLY_BYTES);
  expect(JSON.parse(text)).toMatchObject({
    cut: expect.any(String),
    rows: expect.arrayContaining([{ untrusted: expect.stringContaining("語") }]),
  });
});
