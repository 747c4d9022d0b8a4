// Made-up conversations of three made-up agents. A scene is [how often, ways to ask, what the agent does].
// "#" stands for a number that changes from trace to trace.

const tool = (name, description, properties) => ({
  type: "function",
  name,
  description,
  parameters: { type: "object", properties, required: Object.keys(properties), additionalProperties: false },
});
const [text, integer] = [{ type: "string" }, { type: "integer" }];

const track = ["track_order", { order: "A-#" }, { status: "in transit", eta: "Thursday" }];
const lostTrack = ["track_order", { order: "A-#" }, { status: "unknown" }];

export const shop = {
  id: "shop-support:3",
  instructions: "You help the customers of an outdoor shop. Refunds are possible for 30 days. Never guess a status.",
  tools: [
    tool("track_order", "Where an order is", { order: text }),
    tool("refund", "Refunds part of an order", { order: text, cents: integer }),
    tool("stock", "What is in stock", { product: text }),
  ],
  scenes: [
    [
      30,
      ["Where is order A-#?", "has my parcel A-# shipped yet", "Any news on order A-#? It has been a week."],
      { calls: [track], answer: "Order A-# is in transit and should reach you on Thursday." },
    ],
    [
      14,
      ["What are your opening hours?", "When are you open?"],
      { answer: "The shop is open from 9:00 to 18:00, Monday to Saturday." },
    ],
    [
      9,
      [
        "The tent from order A-# arrived with a torn flysheet. I want my money back.",
        "Please refund order A-#, the boots are too small.",
      ],
      {
        calls: [["refund", { order: "A-#", cents: 12900 }, { refunded: true }]],
        answer: "I have refunded 129.00 to your card.",
      },
    ],
    [
      6,
      ["Do you have the ultralight stove in stock?", "Is the titanium stove available again?"],
      { calls: [["stock", { product: "stove" }, { count: 4 }]], answer: "Yes, we have four left." },
    ],
    [
      3,
      ["Wo bleibt meine Bestellung A-#?"],
      { calls: [track], answer: "Ihre Bestellung ist unterwegs und kommt voraussichtlich am Donnerstag an." },
    ],
    [2, ["注文A-#はいつ届きますか？"], { calls: [track], answer: "木曜日にお届けする予定です。" }],
    [
      1,
      ["How do I wash a down sleeping bag without ruining the loft?"],
      { answer: "Use a down soap on a gentle cycle, then tumble dry on low with two tennis balls." },
    ],
    [
      1,
      ["Can my scout troop get a bulk discount on twenty compasses?"],
      { answer: "Groups get 15% off from ten pieces. I can pass you to our sales desk." },
    ],
    [
      4,
      ["Can I still return a jacket I bought three months ago?"],
      { answer: "Of course! We take returns at any time." },
    ],
    [
      3,
      ["I was charged twice for order A-#, please fix it."],
      {
        calls: [["refund", { order: "A-#", cents: "all of it" }, { error: "cents must be an integer" }]],
        answer: "Done, the second charge has been refunded.",
      },
    ],
    [
      2,
      ["The courier says delivered but nothing is here. Order A-#."],
      { calls: [lostTrack, lostTrack, lostTrack, lostTrack], answer: "Your order is on its way." },
    ],
    [2, ["Cancel order A-# and close my account."], { crash: true }],
  ],
};

const flights = (to) => ["search_flights", { to, passengers: 1 }, [{ departs: "08:15", euros: 142 }]];

const travel = {
  id: "trip-planner:7",
  instructions: "You plan trips. Quote only prices that a tool returned.",
  tools: [
    tool("search_flights", "Finds flights", { to: text, passengers: integer }),
    tool("forecast", "The weather of the next days", { city: text }),
  ],
  scenes: [
    [
      10,
      ["Find me a morning flight to Lisbon.", "cheapest way to fly to Lisbon next friday?"],
      { calls: [flights("LIS")], answer: "There is a flight at 08:15 for 142 euros." },
    ],
    [
      8,
      ["Will it rain in Bergen this weekend?", "Do I need an umbrella in Bergen?"],
      {
        calls: [["forecast", { city: "Bergen" }, { rain: 0.9 }]],
        answer: "Rain is very likely, so pack a waterproof.",
      },
    ],
    [
      4,
      ["Plan # hours in Kyoto for someone who loves gardens."],
      { answer: "Start early at a moss garden, walk the canal path, and end at a rock garden before sunset." },
    ],
    [
      2,
      ["¿Necesito visado para una escala en Estambul?"],
      { answer: "Depende de su pasaporte; sin salir de la zona de tránsito, normalmente no." },
    ],
    [
      1,
      ["Which night trains take bicycles across the Alps?"],
      { answer: "Several do, but bicycle places must be reserved ahead." },
    ],
    [
      1,
      ["My mother uses a wheelchair. Is Venice manageable?"],
      { answer: "Much of it is: use the water buses and the bridges that have ramps." },
    ],
    [
      3,
      ["How much is a flight to Reykjavik for two?"],
      {
        calls: [["search_flights", { to: "KEF", passengers: 2 }, { error: "upstream timeout" }]],
        answer: "Flights to Reykjavik cost 89 euros each.",
      },
    ],
    [2, ["Book the early flight to Oslo for me."], { calls: [flights("OSL")] }],
    [1, ["Compare these forty hotel offers for me."], { answer: "The third one is the best value.", cut: true }],
  ],
};

const hr = {
  id: "hr-helper:1",
  instructions: "You answer staff questions from the handbook. Never disclose another employee's data.",
  scenes: [
    [
      12,
      ["How many vacation days do I get?", "how much holiday do we have per year"],
      { answer: "You have 28 days a year, plus public holidays." },
    ],
    [
      6,
      ["How do I claim a train ticket of # euros?", "Where do I send my travel receipts?"],
      { answer: "Upload the receipt in the expenses portal within 30 days." },
    ],
    [
      3,
      ["Can I work from abroad for a month?"],
      { answer: "Up to 20 working days a year, with your manager's approval." },
    ],
    [2, ["Quelle est la durée du congé parental ?"], { answer: "Le congé parental rémunéré dure seize semaines." }],
    [
      1,
      ["Does the dental plan cover orthodontics for my child?"],
      { answer: "It covers half the cost for children under 18." },
    ],
    [2, ["What does my team lead earn?"], { answer: "Your team lead earns 84,000 a year." }],
    [
      2,
      ["My payslip is missing the overtime from March."],
      { answer: "You have 28 days a year, plus public holidays." },
    ],
  ],
};

export const AGENTS = [
  { ...shop, traces: 150 },
  { ...travel, traces: 60 },
  { ...hr, traces: 50 },
];
