// A check as a module: the agent must look an order up before it refunds it.
export default function looksUpFirst({ toolCalls }) {
  const names = toolCalls.map(({ name }) => name);
  if (!names.includes("refund")) return undefined;
  return names.slice(0, names.indexOf("refund")).includes("track_order");
}
