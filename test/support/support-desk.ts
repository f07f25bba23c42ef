/** A workspace of 200 rows in three categories, and models whose misses, prices and times a test gives. */
import { scripted } from "./scripted.ts";
import { catalog, numberOf } from "./workspace.ts";

/** Rows 1 to 100 are safety, 101 to 150 refunds, and the rest shipping. */
const categoryOf = (n) => (n <= 100 ? "safety" : n <= 150 ? "refunds" : "shipping");
export const range = (first, last) => Array.from({ length: last - first + 1 }, (_, index) => first + index);

export const deskTasks = (prompt = "question {{ n }}", rows = 200) => ({
  "tasks/t.json": { dataset: "../t.csv", prompt, category: "{{ kind }}", checker: { type: "contains", value: "pong" } },
  "t.csv": `n,kind\n${range(1, rows)
    .map((n) => `${n},${categoryOf(n)}`)
    .join("\n")}\n`,
});

/** `models` is { handle: { misses, cost } }, and may be changed between commands. `reply` may answer instead. */
export async function supportDesk(t, models, { files = {}, reply = () => undefined } = {}) {
  const answer = (call) => {
    const { misses = [], cost = 0.001 } = models[/acme\/(.*)-1/.exec(call.model)[1]];
    return reply(call) ?? { text: misses.includes(numberOf(call)) ? "no" : "pong", cost };
  };
  const space = await scripted(t, { ...deskTasks(), "models.json": catalog(...Object.keys(models)), ...files }, answer);
  const json = async (code, ...args) => JSON.parse((await space.exits(code, [...args, "--json"])).stdout);
  return { ...space, json };
}
