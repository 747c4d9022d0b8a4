import { type Format, readContent } from "./format.ts";

/** Semantic Kernel used keys of its own before 1.38. */
export const semanticKernel: Format = {
  readContent: ({ attributes }) => ({
    input: readContent(attributes.get("gen_ai.agent.invocation_input"), "user"),
    output: readContent(attributes.get("gen_ai.agent.invocation_output"), "assistant"),
  }),
};
