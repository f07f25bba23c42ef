/** How long each task's prompt is, and how much of its start it shares with other tasks. */

import fs from "node:fs";
import { group, sum } from "d3-array";
import memoize from "memoize";
import type { ModelRequest, Task } from "../../../eval.ts";
import { asText, hash, messagesFor } from "../../../eval.ts";
import type { ContentPart } from "../messages.ts";
import { partsOf } from "../messages.ts";
import { countPages } from "./pdf-pages.ts";

export const TOKENS = { characters: 4, image: 1000, page: 1500, parsedPage: 500, leastCached: 1024 };

/** From an attachment's name in a message to its file. */
export type FindFile = (name: string) => string | undefined;

function tokensIn(part: ContentPart, findFile: FindFile, perPage = TOKENS.page): number {
  if (part.type === "text") return part.text.length / TOKENS.characters;
  const file = part.type === "file" && findFile(part.file?.file_data);
  if (!file) return TOKENS.image;
  return part.file.file_data.endsWith(".pdf") ? countPages(file) * perPage : fs.statSync(file).size / TOKENS.characters;
}

export const assumedTokens = (prompt: Pick<ModelRequest, "messages" | "tools">, findFile: FindFile, perPage?: number) =>
  asText(prompt.tools).length / TOKENS.characters +
  sum(prompt.messages, ({ tool_calls }) => asText(tool_calls).length / TOKENS.characters) +
  sum(prompt.messages.flatMap(partsOf), (part) => tokensIn(part, findFile, perPage));

/** A place in a message's text, which may be the end of a whole part. */
export type Place = { message: number; part: number; offset: number; isEnd: boolean };
type Block = { text: string; tokens: number; end?: Place };

/** A line, or some words of a long one. */
const BLOCK = /.{0,160}\n|.{1,160}$|.{1,160}\s|[\s\S]{1,160}/uy;

/** A prompt in the order in which providers cache it. */
function* blocksOf({ messages, tools }: Pick<ModelRequest, "messages" | "tools">, findFile: FindFile) {
  yield { text: asText(tools), tokens: asText(tools).length / TOKENS.characters };
  for (const [message, each] of messages.entries()) {
    for (const [part, content] of partsOf(each).entries()) {
      yield { text: `${message} ${each.role}`, tokens: 0 };
      if (content.type !== "text") yield { text: asText(content), tokens: tokensIn(content, findFile) };
      const whole = content.type === "text" ? content.text : "";
      for (let offset = 0; offset < whole.length; ) {
        BLOCK.lastIndex = offset; // With matchAll, each prompt would hold a copy of the pattern.
        const [text] = BLOCK.exec(whole) ?? [whole];
        offset += text.length;
        const end = text.trim() ? { message, part, offset, isEnd: offset === whole.length } : undefined;
        yield { text, tokens: text.length / TOKENS.characters, end };
      }
    }
    if (each.tool_calls)
      yield { text: asText(each.tool_calls), tokens: asText(each.tool_calls).length / TOKENS.characters };
  }
}

/** The start that several prompts have in common. */
export interface Prefix {
  /** The shorter start that still more prompts have. */
  within?: Prefix;
  tokens: number;
  /** How many of them a call finds in the cache, on average, if each prompt is asked once: the first must write them. */
  reused: number;
  /** Where to mark it, and the tokens up to there. */
  end?: Place & { tokens: number };
}

/** A prompt's length in tokens, and the longest start that it shares. */
export type Sharing = { tokens: number; prefix?: Prefix };
type Reader = { sharing: Sharing; blocks: Iterator<Block, void>; block?: Block };

/** A text is not split for the sake of a few more tokens. */
const endsWell = ({ end, tokens }: Prefix) => end?.isEnd && end.tokens >= Math.max(TOKENS.leastCached, tokens * 0.98);

/** Reads prompts side by side for as long as they agree, and then goes on with each group that still does. */
function followPrefixes(all: Reader[]): void {
  const open: { readers: Reader[]; within?: Prefix }[] = all.length > 1 ? [{ readers: all }] : [];
  for (const { readers, within } of open) {
    const prefix: Prefix = { tokens: 0, reused: 0, ...within, within };
    let groups: Map<string | undefined, Reader[]>;
    do {
      const { tokens = 0, end } = readers[0].block ?? {};
      prefix.tokens += tokens;
      prefix.reused += tokens * (1 - 1 / readers.length);
      if (end && (end.isEnd || !endsWell(prefix))) prefix.end = { ...end, tokens: prefix.tokens };
      for (const reader of readers) reader.block = reader.blocks.next().value ?? undefined;
      groups = group(readers, ({ block }) => block?.text);
    } while (groups.size === 1 && readers[0].block);
    for (const { sharing } of readers) sharing.prefix = prefix;
    for (const [text, rest] of groups)
      if (text !== undefined && rest.length > 1) open.push({ readers: rest, within: prefix });
  }
}

/** Gives a task's sharing under a variant. Tasks that ask the very same are repeats, and share nothing by that. */
export function sharingAmong(tasks: Task[], findFile: FindFile) {
  const under = memoize((variant: string | null) => {
    const [byTask, readers] = [new Map<string, Sharing>(), [] as Reader[]];
    for (const same of group(tasks, (task) =>
      hash([messagesFor(task, variant), task.tools, task.follow_ups]),
    ).values()) {
      const tools = same[0].tools?.map(({ name, description, parameters }) => ({ name, description, parameters }));
      const prompt = { messages: messagesFor(same[0], variant), tools };
      const sharing = { tokens: assumedTokens(prompt, findFile) || 1 };
      readers.push({ sharing, blocks: blocksOf(prompt, findFile) });
      for (const { id } of same) byTask.set(id, sharing);
    }
    followPrefixes(readers);
    return byTask;
  });
  return (task: string, variant: string | null) => under(variant).get(task);
}

/** A prompt's shared starts that are long enough to be cached, each clearly longer than the one before. */
export function cacheablePrefixes(sharing?: Sharing): Prefix[] {
  const all: Prefix[] = [];
  for (let each = sharing?.prefix; each && each.tokens >= TOKENS.leastCached; each = each.within) all.push(each);
  const kept: Prefix[] = [];
  for (const each of all.reverse())
    if (each.tokens - (kept.at(-1)?.tokens ?? 0) >= TOKENS.leastCached / 4) kept.push(each);
  return kept;
}
