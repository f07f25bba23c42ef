/** Variants that replace a task's system text or its prompt. */

import { unique } from "radashi";
import type { Message, Plugin, Plugins, Workspace } from "../../eval.ts";
import type { Variant } from "../lib/input-shapes.ts";
import { attachmentsOf, isSystem } from "../lib/messages.ts";

function reword(messages: Message[], { system, prompt }: Variant): Message[] {
  const lastQuestion = messages.findLastIndex(({ role }) => role === "user");
  const reworded = messages.map((message, index): Message => {
    if (index !== lastQuestion || !prompt) return message;
    const parts = attachmentsOf([message]);
    return { ...message, content: parts.length > 0 ? [{ type: "text", text: prompt }, ...parts] : prompt };
  });
  return system ? [{ role: "system", content: system }, ...reworded.filter((each) => !isSystem(each))] : reworded;
}

/** Gives a task its messages under each variant that changes them. */
const addRewordings: Plugins["taskSteps"][number] = async (draft, loader, next) => {
  const rewording = draft.variants.filter(({ system, prompt }) => system || prompt);
  const tasks = await next(draft);
  for (const task of rewording.length > 0 ? tasks : []) {
    task.reworded = rewording.map((variant) => ({ variant: variant.name, messages: reword(task.messages, variant) }));
    loader.bytes += JSON.stringify(task.reworded).length;
  }
  return tasks;
};

function withDistinctNames(workspace: Workspace): Workspace {
  if (unique(workspace.variants, ({ name }) => name).length === workspace.variants.length) return workspace;
  return { ...workspace, faults: [...workspace.faults, "variants: two variants have the same name"] };
}

export const variants: Plugin = { workspaceSteps: [withDistinctNames], taskSteps: [addRewordings] };
