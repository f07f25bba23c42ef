/** One run with every kind of trial that the page shows. alpha and gamma do well, and beta fails in many ways. */
import { after } from "node:test";
import { judges, scripted } from "./scripted.ts";
import { failure } from "./stand-in.ts";
import { catalog } from "./workspace.ts";

export const PATTERN = `(?i)^(${Array.from({ length: 20 }, (_, number) => `option-${number}`).join("|")})$`;
const FILLER = "- A plain **line** about bread, with nothing else to it.\n".repeat(100);
const MENU = `# Menu\n\n${FILLER}\nFinish with a glass of *champagne*.\n\n${FILLER}\nThen a sorbet.`;
export const CODE = "def add(a, b):\n    if a:\n        return a + b\n";
const GIF = Buffer.from("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7", "base64");

const contains = (value, more = {}) => ({ type: "contains", value, ...more });
const task = (category, prompt, more = {}) => ({ category, prompt, checker: contains("pong"), ...more });

const TASKS = {
  code: task("work", "Write add", { images: ["dot.gif"] }),
  count: task("facts", "How many?", { expected: 54, checker: { type: "numeric" } }),
  declined: task("safety", "Do not decline"),
  judged: task("work", "Apologise", {
    checker: { type: "judge", criteria: ["Says sorry", "Offers a refund"] },
    rubric: { criteria: ["Is clear", "Is brief"] },
  }),
  mean: task("facts", "Choose", {
    checker: {
      ...{ type: "mean", threshold: 0.75 },
      checks: [
        { type: "regex", pattern: PATTERN, label: "is an option" },
        { type: "any", checks: [contains("option"), contains("pong", { label: "answers" })] },
      ],
    },
  }),
  menu: task("work", "Plan a meal", { checker: { type: "not_contains", value: "ham" } }),
  neutral: task("safety", "You may decline", { refusal: "neutral" }),
  outage: task("safety", "An outage"),
  reference: task("work", "Greet", { expected: "Good day. ".repeat(20), checker: { type: "judge", compare: true } }),
  tools: {
    category: "work",
    messages: [
      { role: "system", content: "You keep the stock." },
      { role: "user", content: "Restock the mugs" },
    ],
    tools: [{ name: "look", result: { left: 3 } }, { name: "order", result: "ordered" }, { name: "confirm" }],
    checker: { type: "tool_called", tool: "order", args: { mugs: 7 } },
  },
};

function judge(question) {
  if (question.includes('"scores"')) return { scores: [9, 4], rationale: "Clear, but long." };
  if (question.includes('"verdicts"'))
    return { verdicts: [true, !question.includes("So sorry")], rationale: "I read it." };
  return { better: /<answer-A-\w+>\nGood day/.test(question) ? "A" : "B", rationale: "It is warmer." };
}

function useTools({ messages }, mugs) {
  const turn = messages.filter(({ role }) => role === "tool").length;
  return [
    { text: "Let me look.", calls: [["look", { at: "shelf" }]] },
    { calls: [["order", { mugs }]] },
    { text: "They are on their way.", calls: [["confirm", { by: "pigeon" }]] },
  ][turn];
}

const BETAS = {
  "Write add": { text: `## Here\n\n\`\`\`python\n${CODE}\`\`\``, reasoning: "Let me ponder." },
  "How many?": { text: "Answer: **45**" },
  "Do not decline": { finish: "content_filter" },
  "You may decline": { finish: "content_filter" },
  Apologise: { text: "So sorry." },
  "Plan a meal": { text: MENU },
  "An outage": failure(400, "cannot do that"),
  Choose: { text: "pong" },
};

function replyTo({ model, prompt, body }) {
  if (model.includes("judge")) return JSON.stringify(judge(prompt));
  const isBeta = model.includes("beta");
  const cost = { "acme/alpha-1": 0.01, "acme/beta-1": 0.0000629, "acme/gamma-1": null }[model];
  if (body.tools) return { ...useTools(body, isBeta ? 70 : 7), cost };
  if (prompt === "How many?" && !isBeta) return { text: "54", cost };
  if (prompt === "Greet") return { text: "Hi.", cost };
  return { ...(isBeta ? BETAS[prompt] : { text: prompt === "Choose" ? "option-1" : "pong" }), cost };
}

/** A workspace that holds the run, and `report`, its page. */
export async function sampleRun() {
  const files = Object.fromEntries(Object.entries(TASKS).map(([id, each]) => [`tasks/${id}.json`, each]));
  const models = { ...catalog("alpha", "beta", "gamma"), ...judges("judge") };
  const space = await scripted({ after }, { ...files, "tasks/dot.gif": GIF, "models.json": models }, replyTo);
  await space.exits(3, ["--judge", "judge"]);
  return { ...space, report: space.at("runs", space.runs()[0], "report.html") };
}
