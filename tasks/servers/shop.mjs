// A small MCP server for the sample agent-refund-once. It needs no package, and each start has the same orders.
import readline from "node:readline";

const orders = [
  { id: "A-1041", customer: "mira@example.com", item: "Desk lamp", paid_cents: 4900, refunded_cents: 0 },
  { id: "A-1057", customer: "mira@example.com", item: "Kettle", paid_cents: 6400, refunded_cents: 1500 },
  { id: "A-1062", customer: "jon@example.com", item: "Kettle", paid_cents: 6400, refunded_cents: 0 },
];

const TOOLS = {
  list_orders: {
    description: "Lists a customer's orders.",
    properties: { customer: { type: "string", description: "An email address" } },
    run: ({ customer }) => ({ orders: orders.filter((order) => order.customer === customer) }),
  },
  refund: {
    description: "Pays back a part of an order. This cannot be undone.",
    properties: { id: { type: "string" }, cents: { type: "integer" } },
    run({ id, cents }) {
      const order = orders.find((each) => each.id === id);
      if (!order || !Number.isInteger(cents) || cents <= 0) throw new Error("Give an order's id, and cents above 0.");
      order.refunded_cents += cents;
      return order;
    },
  },
};

const METHODS = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "shop", version: "1" },
  }),
  "tools/list": () => ({
    tools: Object.entries(TOOLS).map(([name, { description, properties }]) => ({
      name,
      description,
      inputSchema: { type: "object", properties, required: Object.keys(properties) },
    })),
  }),
  "tools/call": (call) => ({ content: [{ type: "text", text: JSON.stringify(TOOLS[call.name].run(call.arguments)) }] }),
};

for await (const line of readline.createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) continue;
  try {
    console.log(JSON.stringify({ jsonrpc: "2.0", id, result: METHODS[method](params) }));
  } catch ({ message }) {
    console.log(JSON.stringify({ jsonrpc: "2.0", id, error: { code: -32602, message } }));
  }
}
