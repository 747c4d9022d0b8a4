// Runs an agent on exported test cases, and prints its answers in a form that `spotcheck run --traces` reads.
//
//   node replay.mjs AGENT.mjs VERSION < cases.jsonl > answers.jsonl
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const [module, version] = process.argv.slice(2);
const { default: answer } = await import(pathToFileURL(module).href);

for await (const line of createInterface({ input: process.stdin })) {
  const { case_id, agent, conversation_id, dimensions, query } = JSON.parse(line);
  // A crash still gets its line, with no answer, so that it counts as a failure of this case.
  let response = [];
  try {
    response = await answer(query);
  } catch (error) {
    console.error("The agent crashed on case", case_id, error);
  }
  const timestamp = new Date().toISOString();
  console.log(JSON.stringify({ agent, version, timestamp, conversation_id, dimensions, query, response }));
}
