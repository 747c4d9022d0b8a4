// A toy support agent, as `spotcheck replay --command "node agent.mjs"` runs it. Yours takes its place.
import { json } from "node:stream/consumers";

const ANSWERS = [
  [/refund|money back/i, "Refunds reach your card within 5 days."],
  [/password/i, "Choose 'Forgot password' on the sign-in page."],
];

function reply(messages) {
  const { role, content } = messages.at(-1);
  if (role === "tool") return { role: "assistant", content: `Your parcel is ${content}.` };
  // Spotcheck answers this call from the recording, and then runs the command again.
  const parcel = /parcel (\d+)/i.exec(content)?.[1];
  if (parcel) {
    const call = { id: "1", type: "function", function: { name: "track", arguments: JSON.stringify({ parcel }) } };
    return { role: "assistant", tool_calls: [call] };
  }
  const answer = ANSWERS.find(([topic]) => topic.test(content))?.[1];
  return { role: "assistant", content: answer ?? "I cannot help with that." };
}

const { messages } = await json(process.stdin);
console.log(JSON.stringify([reply(messages)]));
