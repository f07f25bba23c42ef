/** The harness's stream folding, with other services' dialects and with what a tool loop must send back. */

import path from "node:path";
import type { Answer, Dict, Provider } from "../../eval.ts";
import { asText, HARNESS, isPresent, Reply } from "../../eval.ts";
import { splitThinking, withThinkingApart } from "../lib/reading/thinking.ts";

type ReasoningDetail = Dict & { type?: string; index?: number };
type ContentPiece = { text?: string; thinking?: string | { text?: string }[] };

type Chunk = Parameters<Reply["add"]>[0];

type Delta = NonNullable<NonNullable<Chunk["choices"]>[number]["delta"]>;
type CallPiece = NonNullable<Delta["tool_calls"]>[number];

interface DialectDelta extends Delta {
  reasoning_content?: string | null;
  reasoning_details?: ReasoningDetail[];
  extra_content?: Dict;
}

/** The service's name for each answer whose stream was cut after the answer's end. */
export const replyIds = new WeakMap<Answer, string | undefined>();

export class FullReply extends Reply {
  private readonly details: ReasoningDetail[] = [];
  private readonly signedDetails = new Set<ReasoningDetail>();
  private readonly extras = new Map<object, Dict>();
  /** Fields that some services want back with a turn's tool calls. */
  private readonly echoed: Pick<DialectDelta, "reasoning_content" | "extra_content"> = {};

  override add(chunk: Chunk & { x_groq?: Pick<Chunk, "usage"> }, atS: number): void {
    super.add(chunk.x_groq ? { ...chunk, usage: chunk.usage ?? chunk.x_groq.usage } : chunk, atS);
  }

  override conclude(endS: number, cut?: string): Answer {
    const answer = super.conclude(endS, cut);
    if (cut) replyIds.set(answer, this.about.id);
    return answer;
  }

  protected override addDelta(delta: DialectDelta, atS: number, isWhole: boolean): void {
    const { content, reasoning, reasoning_content, extra_content } = delta;
    for (const { text, thinking } of Array.isArray(content) ? (content as ContentPiece[]) : []) {
      const thought = Array.isArray(thinking) ? thinking.map((part) => part.text ?? "").join("") : thinking;
      super.addDelta({ content: text, reasoning: thought }, atS, isWhole);
    }
    super.addDelta(delta, atS, isWhole);
    if (isPresent(reasoning_content)) {
      if (!isPresent(reasoning)) this.reasoning += reasoning_content;
      this.echoed.reasoning_content = (this.echoed.reasoning_content ?? "") + reasoning_content;
    }
    if (extra_content) this.echoed.extra_content = extra_content;
    for (const detail of delta.reasoning_details ?? []) this.addDetail(detail, isWhole);
  }

  protected override addCallPiece(piece: CallPiece & { extra_content?: Dict }) {
    const call = super.addCallPiece(piece);
    if (piece.extra_content && !this.extras.has(call)) this.extras.set(call, piece.extra_content);
    return call;
  }

  /** Reasoning must go back in whole blocks. Blocks may share an index; a signature or another id ends one. */
  private addDetail(detail: ReasoningDetail, isWhole: boolean): void {
    const field = detail.type === "reasoning.summary" ? "summary" : "text";
    // Plain reasoning usually comes twice, here and in `reasoning`, and counts once.
    if (!this.reasoning) this.otherCharacters += asText(detail[field] ?? "").length;
    let block = this.details.findLast(({ index }) => index === detail.index);
    const isEnded = block && this.signedDetails.has(block) && detail.signature !== block.signature;
    const isOther = block?.type !== detail.type || (detail.id && block?.id && detail.id !== block.id);
    if (!block || isWhole || isEnded || isOther || detail.type === "reasoning.encrypted") {
      block = { ...detail };
      this.details.push(block);
    } else {
      block[field] = `${block[field] ?? ""}${detail[field] ?? ""}`;
      for (const [key, value] of Object.entries(detail)) if (value && key !== field) block[key] = value;
    }
    if (detail.signature && block[field]) this.signedDetails.add(block);
  }

  protected override partial(endS: number): Answer {
    this.reasoning ||= this.details.map((detail) => detail.text ?? detail.summary ?? "").join("");
    const { text, thinking } = splitThinking(this.content);
    const answer = super.partial(endS, text);
    answer.reasoning = [this.reasoning, thinking].filter(Boolean).join("\n") || null;
    // A local server may name its model by a path on this machine.
    if (answer.served_model && path.isAbsolute(answer.served_model))
      answer.served_model = path.basename(answer.served_model);
    if (this.calls.length === 0) return answer;
    const echo = {
      ids: this.calls.map(({ id }) => id),
      extras: this.extras.size > 0 ? this.calls.map((call) => this.extras.get(call) ?? null) : undefined,
      reasoning_details: this.details.length > 0 ? this.details : undefined,
      ...this.echoed,
    };
    return { ...answer, echo };
  }
}

export const ANY_SERVICE: Provider = {
  ask: HARNESS.providers.openrouter.ask,
  Reply: FullReply,
  reread: withThinkingApart,
};
