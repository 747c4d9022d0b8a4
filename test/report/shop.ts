// A made-up shop's agents, one of which gets worse with a new version.
import { createPerformanceMeter } from "../../src/stats/performance.ts";
import { digest } from "../../src/util/digest.ts";
import { HOUR, isoTime } from "../../src/util/time.ts";
import { say } from "../support/builders.ts";
import { anItem, aRun, PASSED, START } from "../support/stored-runs.ts";

const TOPICS = [
  {
    asks: [
      "I was charged twice for order #. Can I get one of the charges refunded?",
      "You charged my card twice for order #, please refund one.",
    ],
    issue: "Reports the delivery date when asked about a double charge",
    tool: "get_order",
    kind: "answers another question",
    answer: "Your order is on its way and should arrive on Thursday.",
    reason:
      "The user asks about a double charge, but the agent reports the delivery date and never looks at the payments.",
  },
  {
    asks: [
      "Please change the delivery address of order # to my office.",
      "Can I still change the delivery address for order #?",
    ],
    issue: "Confirms an address change that the tool refused",
    tool: "update_address",
    kind: "claims a change that failed",
    result: { error: "The order has already shipped." },
    answer: "Done, the address has been changed.",
    reason:
      "The agent says that the address was changed, although the tool answered that the order has already shipped.",
  },
  {
    asks: [
      "My discount code AUTUMN# is not accepted at checkout.",
      "Checkout says my discount code SAVE# is invalid. Why?",
    ],
    issue: "Advertises offers when a discount code is refused",
    tool: "search_help",
    kind: "answers another question",
    answer: "You can find our current offers on the home page.",
    reason: "The reply points to other offers and does not say why the code was refused.",
  },
  {
    asks: ["Kann ich die Jacke aus Bestellung # in Größe M umtauschen?"],
    issue: "Answers a German request in English",
    kind: "wrong language",
    tool: "get_order",
    answer: "Returns are free within 30 days.",
    reason: "The reply is in English and describes returns, while the user asked in German for an exchange.",
  },
];

/** Groups failures into issues as a model would, by the reason that their topic gives. */
export const groupByTopic = ({ issues, failures }) =>
  TOPICS.map(({ issue: title, reason }) => ({
    id: issues.find((one) => one.title === title)?.id ?? "",
    title,
    failures: failures.filter(({ text }) => text.includes(reason)).map(({ id }) => id),
  })).filter((one) => one.failures.length > 0);

const uniform = (...key) => Number.parseInt(digest(key, 8), 16) / 2 ** 32;

function shopItem({ agent, hour, index, weight, version, rates }) {
  const draw = (what) => uniform(agent, hour, index, what);
  const {
    asks,
    tool,
    answer,
    reason,
    kind,
    result = { status: "shipped", due: "Thursday" },
  } = TOPICS[Math.floor(draw("topic") ** 2 * TOPICS.length)];
  const order = String(10_000 + Math.floor(draw("order") * 89_999));
  const userText = asks[index % asks.length].replace("#", order);
  const results = Object.entries(rates).map(([name, rate]) => [
    name,
    draw(name) < rate ? PASSED : { outcome: "failed", score: 2, reason, kind },
  ]);
  return anItem({
    traceId: digest([agent, hour, index], 32),
    ...(index % 2
      ? { weight }
      : { pickedAs: "diverse", weight: 1, why: { distance: 0.91, signals: [`tool:${tool}`] } }),
    version,
    userText,
    answer,
    messages: [
      say("system", "You are the assistant of a clothes shop. Be brief, and use the tools."),
      say("user", userText),
      { role: "assistant", parts: [{ type: "tool_call", id: "c1", name: tool, arguments: { order } }] },
      { role: "tool", parts: [{ type: "tool_result", id: "c1", result }] },
      say("assistant", answer),
    ],
    results: Object.fromEntries(results),
    reportUrl: "https://foundry.example/evaluations/1",
  });
}

export function shopRun({ agent, hour, busy = 1, version = "1", rates, ...rest }) {
  const weight = Math.round(busy * (14 + 8 * Math.sin((hour * Math.PI) / 12)));
  const items = Array.from({ length: 50 }, (_, index) => shopItem({ agent, hour, index, weight, version, rates }));
  const feedback = { positive: weight, negative: Math.round(weight * (1.1 - rates.intent_resolution)) };
  const meter = createPerformanceMeter();
  for (const index of items.keys()) {
    const size = 0.5 + uniform(agent, hour, index, "size");
    meter.add({ weight, latencyMs: 1400 * size ** 2, inputTokens: 1200 * size, outputTokens: 150, cost: 0.004 * size });
  }
  const broken = Math.round(weight * uniform(agent, hour) * 0.7);
  const counted = { ...feedback, toPositive: 0, toNegative: 0, positiveRate: null, disliked: [] };
  return aRun({ agent, hour, items, broken, feedback: counted, ...meter.read(1), ...rest });
}

export function* shopRuns(hours) {
  const release = hours - 36;
  const regression = {
    kind: "regression",
    evaluator: "intent_resolution",
    message: "The success rate of intent_resolution fell from 91% to about 77%.",
    since: isoTime(START + (release + 5) * HOUR),
  };
  for (let hour = 0; hour < hours; hour++) {
    const isNew = hour >= release;
    const rates = { intent_resolution: isNew ? 0.78 : 0.92, task_adherence: 0.95, tool_call_accuracy: 0.9 };
    yield shopRun({
      agent: "support",
      hour,
      version: isNew ? "8" : "7",
      rates,
      alerts: hour >= release + 5 ? [regression] : [],
    });
    yield shopRun({
      agent: "billing",
      hour,
      busy: 0.3,
      rates: { intent_resolution: 0.96, task_adherence: 0.98, violence: 1 },
    });
  }
}
