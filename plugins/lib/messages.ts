/** What messages hold. */

import type { Message } from "../../eval.ts";

export const isSystem = ({ role }: Message) => role === "system" || role === "developer";
export const isWebAddress = (text: string) => /^https?:\/\//i.test(text);

export type ContentPart = Exclude<Message["content"], string | null>[number];

export const partsOf = ({ content }: Message): ContentPart[] =>
  Array.isArray(content) ? content : [{ type: "text", text: content ?? "" }];

export const attachmentsOf = (messages: Message[]) => messages.flatMap(partsOf).filter((part) => part.type !== "text");

/** The address or stored name of each attachment. */
export const fileNamesOf = (messages: Message[]) =>
  attachmentsOf(messages).flatMap((part) =>
    part.type === "image_url" ? part.image_url.url : (part.file?.file_data ?? []),
  );
