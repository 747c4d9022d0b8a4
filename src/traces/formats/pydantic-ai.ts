import { getText } from "../span.ts";
import { type Format, readContent, readPlainText } from "./format.ts";

/** The result of a run that waits for approval lists the calls, and is no answer. */
const DEFERRED = /^\{"calls":\[.*\],"approvals":\[.*/s;

/** Pydantic AI keeps the whole history and the final result on its agent span. */
export const pydanticAi: Format = {
  readContent: ({ attributes }) => ({
    input: readContent(attributes.get("pydantic_ai.all_messages"), "user"),
    output: readPlainText("assistant", getText(attributes, "final_result")?.replace(DEFERRED, "")),
  }),
};
