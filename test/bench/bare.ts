/** The yardsticks: `bare.ts client|http CALLS` only makes the calls and joins the text. */
import http from "node:http";

const [kind, calls] = process.argv.slice(2);
const address = process.env.OPENROUTER_BASE_URL;
const bodyOf = (number) => ({
  model: "acme/prose-0",
  messages: [{ role: "user", content: `question ${number}` }],
  stream: true,
});

async function throughClient() {
  const { OpenAI } = await import("openai");
  const client = new OpenAI({ baseURL: address, apiKey: "unused" });
  return async (number) => {
    let text = "";
    for await (const chunk of await client.chat.completions.create(bodyOf(number))) {
      text += chunk.choices[0].delta.content ?? "";
    }
    return text;
  };
}

async function throughHttp(number) {
  const response = await new Promise((resolve) => {
    http.request(`${address}/chat/completions`, { method: "POST" }, resolve).end(JSON.stringify(bodyOf(number)));
  });
  let body = "";
  for await (const piece of response.setEncoding("utf8")) body += piece;
  const events = body.split("\n").filter((line) => line.startsWith("data: {"));
  return events.map((line) => JSON.parse(line.slice(6)).choices[0].delta.content ?? "").join("");
}

const ask = kind === "client" ? await throughClient() : throughHttp;
let started = 0;
const work = async () => {
  while (started < Number(calls)) if ((await ask(started++)).length !== 400) throw new Error("a wrong answer");
};
await Promise.all(Array.from({ length: 32 }, work));
