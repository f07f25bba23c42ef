/** The part of a prompt that tells its task from the others. A dataset's rows share all that comes before it. */
import { data } from "./data.js";

/** @import { Row } from "./data.js" */

const EXCERPT = 400;
const SHORT_OPENING = 30;

/** @param {Row | undefined} task */
function promptOf(task) {
  const content = task?.definition.messages?.findLast(({ role }) => role === "user")?.content;
  return (Array.isArray(content) ? content.find((part) => part.type === "text")?.text : content) ?? "";
}

/** @type {(a: string, b: string) => number} */
function sharedLength(a, b) {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}

/** @param {Row} task */
export function excerptOf(task) {
  const [prompt, index] = [promptOf(task), data.tasks.indexOf(task)];
  const near = data.tasks.slice(Math.max(0, index - 5), index + 6);
  const siblings = near.filter((other) => other !== task && other.definition.file === task.definition.file);
  const shared = Math.min(prompt.length, ...siblings.map((other) => sharedLength(prompt, promptOf(other))));
  const isTemplated = shared > SHORT_OPENING && shared < prompt.length;
  const start = isTemplated ? prompt.slice(0, shared).search(/\S{0,20}$/) : 0;
  return (start > 0 ? "… " : "") + prompt.slice(start, start + EXCERPT);
}
