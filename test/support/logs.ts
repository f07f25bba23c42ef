/** Logged chat completions, as production code would write them. */

export const TOOLS = ["find_order", "refund"].map((name) => ({
  type: "function",
  function: { name, description: `Like {{ ${name} }}`, parameters: { type: "object" }, strict: null },
}));

export const toolCall = (name, given, id = "call_1") => ({
  id,
  type: "function",
  function: { name, arguments: JSON.stringify(given) },
});

export const logged = (request, message, choice = {}) => ({
  time: "2026-03-05T10:00:00Z",
  request: { model: "acme/production", temperature: 0.7, stream: false, user: "u-1", ...request },
  response: {
    id: "chatcmpl-1",
    choices: [
      {
        index: 0,
        finish_reason: "stop",
        message: { role: "assistant", refusal: null, annotations: [], ...message },
        ...choice,
      },
    ],
  },
});

const user = (content) => ({ role: "user", content });

/** Call `n` is of one of five kinds. The last is a call to a tool, and every other reply holds "LOGGED". */
export function loggedCall(n) {
  const [question, content] = [`question ${n}`, `LOGGED reply {{ ${n} }}`];
  const history = [
    {
      role: "assistant",
      content: null,
      tool_calls: [toolCall("find_order", { n })],
      reasoning_details: [{ signature: "s" }],
    },
    { role: "tool", tool_call_id: "call_1", content: '{"state": "sent"}' },
  ];
  return [
    () => logged({ messages: [{ role: "developer", content: "Keep {{ this }}." }, user(question)] }, { content }),
    () => ({
      messages: [user(question), { role: "assistant", content: [{ type: "text", text: content }], weight: 1 }],
    }),
    () =>
      logged(
        { messages: [user([{ type: "text", text: question }])], response_format: { type: "json_object" } },
        { content },
      ),
    () => logged({ messages: [user(question), ...history], tools: TOOLS, tool_choice: "auto" }, { content }),
    () =>
      logged(
        { messages: [user(question)], tools: TOOLS },
        { content: null, tool_calls: [toolCall("refund", { n, why: "late" })] },
      ),
  ][n % 5]();
}
