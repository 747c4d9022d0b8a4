import fc from "fast-check";
import { expect, test } from "vitest";
import { assembleRequests } from "../../src/traces/requests.ts";
import { agentSpan, aSpan, chatSpan, SUPPORT, text, TRACKING } from "./spans.ts";

const words = fc.constantFrom("Hello.", "Où ?", "", " ", "[REDACTED]", "{'type': 'output_text', 'text': 'Hi'}");
const list = (role) =>
  fc.oneof(
    words.map((said) => [text(role, said)]),
    fc.array(
      fc.oneof(
        fc.tuple(fc.constantFrom("user", "assistant", "system"), words).map((one) => text(...one)),
        fc.constantFrom(...TRACKING),
      ),
      { maxLength: 3 },
    ),
  );

/** A key that nothing reads takes a text off the shortcut. */
const padded = (messages) =>
  messages.map(({ role, parts }) => ({ role, parts: parts.map((part) => ({ ...part, index: 0 })) }));

test("the shortcuts for a lone span with plain texts give what the general path gives", () => {
  fc.assert(
    fc.property(list("user"), list("assistant"), fc.boolean(), (input, output, failed) => {
      const copy = { input: padded(input), output: padded(output) };
      // A model call that repeats the turn adds nothing, unless it shows a pause, but takes the merging path.
      const repeats =
        input.at(-1)?.role === "user" && output.lastIndexOf(TRACKING[0]) <= output.lastIndexOf(TRACKING[1]);
      const others = [aSpan({ n: 3, parent: 1 }), ...(repeats ? [chatSpan(copy)] : [])];
      expect(assembleRequests([agentSpan({ input, output, failed })], SUPPORT)).toEqual(
        assembleRequests([agentSpan({ ...copy, failed }), ...others], SUPPORT),
      );
    }),
    { seed: 1, numRuns: 500 },
  );
});
