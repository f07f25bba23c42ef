/** An answer's text, with the reasoning that came inside it set apart. */

import escapeRegExp from "escape-string-regexp";
import type { Answer } from "../../../eval.ts";

const THINKING_TAGS = new Map([
  ...["think", "thinking", "thought", "reasoning", "seed:think", "mm:think"].map(
    (name) => [`<${name}>`, `</${name}>`] as const,
  ),
  ["[THINK]", "[/THINK]"],
  ["<|channel>thought", "<channel|>"],
  ["◁think▷", "◁/think▷"],
  ["<|begin_of_thought|>", "<|end_of_thought|>"],
]);

const THINKING_TAG = new RegExp([...THINKING_TAGS].flat().map(escapeRegExp).join("|"));

const TALK_OF_TAG = /^ (?:is|are|and|tags?|tokens?|blocks?|marks|opens|starts|begins|closes|ends)\b/;

/** gpt-oss writes in channels. Some servers drop the markers, and leave "analysis…assistantfinal…". */
const CHANNEL =
  /^\s*(?:(?:<\|start\|>assistant)?<\|channel\|>\w+<\|message\|>|analysis(?=[^\s:][\s\S]*assistantfinal))/;
const FINAL_CHANNEL = /<\|channel\|>final(?: ?<\|constrain\|>\w+)?<\|message\|>|assistantfinal/;

function cutChannels(text: string): [thinking: string, rest: string] {
  const { 0: marker = "", index = text.length } = FINAL_CHANNEL.exec(text) ?? { 0: undefined };
  const thinking = text
    .slice(0, index)
    .replace(CHANNEL, "")
    .replace(/^analysis|<\|start\|>assistant|<\|\w+\|>/g, "");
  return [thinking, text.slice(index + marker.length).replace(/<\|(?:return|end)\|>\s*$/, "")];
}

/** The reasoning that a text opens with, and the text after it. */
function cutThinking(text: string): [thinking: string, rest: string] | undefined {
  if (CHANNEL.test(text)) return cutChannels(text);
  const { 0: tag, index } = THINKING_TAG.exec(text) ?? { index: 0 };
  if (!tag) return undefined;
  const [before, after, closing] = [text.slice(0, index), text.slice(index + tag.length), THINKING_TAGS.get(tag)];
  if (TALK_OF_TAG.test(after)) return undefined;
  if (closing) {
    if (before.trim()) return undefined;
    const end = after.search(new RegExp(`(?<!\`)${escapeRegExp(closing)}|${escapeRegExp(closing)}(?!\`)|$`));
    const rest = after.slice(end + closing.length);
    // Before another tag, it is part of a format that the prompt asked for.
    const isAskedFor = tag === "<reasoning>" && /^\s*<\w+>/.test(rest);
    return isAskedFor || TALK_OF_TAG.test(rest) ? undefined : [after.slice(0, end), rest];
  }
  // A closing tag alone, where the chat template opened the reasoning. It is not inside a sentence, a quote or a fence.
  const isInSentence = /[^\s.!?。] $/.test(before.slice(-2)) && !after.startsWith("\n\n");
  const isQuoted = /[`"'(]/.test(before.slice(-1)) && /^[`"')]/.test(after);
  const isShown = before.trimEnd().endsWith(":") || before.split("```").length % 2 === 0 || isQuoted;
  return tag === "</reasoning>" || isInSentence || isShown || !(before.trim() || after.trim())
    ? undefined
    : [before, after];
}

/** Parts an answer from the reasoning before it. The answer that is left has none, so a second call changes nothing. */
export function splitThinking(content: string): { text: string; thinking: string } {
  const thoughts: string[] = [];
  let text = content;
  for (let cut = cutThinking(text); cut; cut = cutThinking(text)) {
    thoughts.push(cut[0].trim());
    text = cut[1].trimStart();
  }
  return { text, thinking: thoughts.filter(Boolean).join("\n") };
}

/** Moves reasoning that came inside the text to its own field. */
export function withThinkingApart(answer: Answer): Answer {
  const { text, thinking } = splitThinking(answer.text);
  return text === answer.text ? answer : { ...answer, text, reasoning: answer.reasoning ?? (thinking || null) };
}
