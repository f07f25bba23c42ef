/** What messages hold. */

import type { Message } from "../../eval.ts";
import { attachmentsOf } from "../../eval.ts";

export const isSystem = ({ role }: Message) => role === "system" || role === "developer";
export const isWebAddress = (text: string) => /^https?:\/\//i.test(text);

export type ContentPart = Exclude<Message["content"], string | null>[number];

/** The address or stored name of each attachment. */
export const fileNamesOf = (messages: Message[]) =>
  attachmentsOf(messages).flatMap((part) =>
    part.type === "image_url" ? part.image_url.url : (part.file?.file_data ?? []),
  );
