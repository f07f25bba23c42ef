/** Renders a model's Markdown as elements. No HTML is parsed and nothing is fetched. Its style is markdown.css. */
import MarkdownIt from "markdown-it/browser";
import { fill, html } from "./dom.js";
import { marksBetween, renderRaw, withMarks } from "./marks.js";

/** @import { Token } from "markdown-it/browser" */
/** @import { Mark } from "./marks.js" */

// Links, images and entities stay as written: where an answer points is part of what is being graded.
const parser = new MarkdownIt({ html: false }).disable([
  "link",
  "image",
  "autolink",
  "reference",
  "entity",
  "text_join",
]);

/** Follows the rendered text through its source, since marks are places in the source. */
class Reader {
  position = 0;
  limit = 0;

  /**
   * @param {string} source
   * @param {Mark[]} marks
   */
  constructor(source, marks) {
    this.source = source;
    this.marks = marks;
    this.unseen = new Set(marks);
    this.lineStarts = [0, ...Array.from(source.matchAll(/\r\n?|\n/g), (end) => end.index + end[0].length)];
  }

  /** @param {Token} block */
  enter({ map, type }) {
    if (!map) return;
    const [first, last] = [map[0] + Number(type === "fence"), map[1]];
    [this.position, this.limit] = [first, last].map((line) => this.lineStarts[line] ?? this.source.length);
  }

  /** @param {string} text */
  locate(text) {
    const distance = this.source.slice(this.position, this.limit).indexOf(text);
    if (distance >= 0) this.position += distance;
    return distance >= 0;
  }

  /**
   * Line by line, as a list or a quotation takes its own prefix off each.
   * @param {string} text
   */
  read(text) {
    return text.split(/(\n)/).map((line) => {
      if (this.marks.length === 0 || !this.locate(line)) return line;
      const start = this.position;
      this.position += line.length;
      if (line.trim()) for (const mark of marksBetween(this.marks, start, this.position)) this.unseen.delete(mark);
      return withMarks(line, this.marks, start);
    });
  }
}

/**
 * Code or JSON with no fence around it, which Markdown would flatten into a paragraph.
 * @param {Token} token
 */
const isBareCode = ({ type, level, content }) => type === "inline" && level === 1 && /\n(?: {2}|\t)/.test(content);

/**
 * Signs that Markdown takes for emphasis, in 3*4*5 or __init__, and without which the text would say something else.
 * @param {Token[]} tokens
 */
const hasFalseEmphasis = (tokens) =>
  tokens.some(
    ({ nesting, markup }, at) =>
      nesting > 0 && (markup === "__" || (tokens[at - 1]?.type === "text" && /[\w)]$/.test(tokens[at - 1].content))),
  );

/** @param {Token} token */
function openElement(token) {
  const alignment = /text-align:(\w+)/.exec(String(token.attrGet("style")))?.[1];
  const number = token.type === "list_item_open" && token.info;
  // An answer's headings rank below those of the page.
  const heading = token.type === "heading_open" && { "aria-level": Number(token.tag[1]) + 3 };
  return html(token.tag, { class: alignment, value: number || undefined, ...heading });
}

/**
 * @param {Element} root
 * @param {Token[]} tokens
 * @param {Reader} reader
 */
function build(root, tokens, reader) {
  const open = [root];
  for (const token of tokens) {
    const { type, tag, nesting, content, children } = token;
    const parent = open[open.length - 1];
    reader.enter(token);
    if (token.hidden) continue;
    if (nesting < 0) open.pop();
    else if (nesting > 0) open.push(parent.appendChild(openElement(token)));
    else if (type === "fence" || type === "code_block" || isBareCode(token)) {
      parent.append(html("pre", {}, html("code", {}, reader.read(content))));
    } else if (children) {
      reader.locate(content.split("\n", 1)[0]); // Past a list's number, which the text may repeat.
      if (hasFalseEmphasis(children)) parent.append(html("span", { class: "as-written" }, reader.read(content)));
      else build(parent, children, reader);
    } else if (type === "code_inline") parent.append(html("code", {}, reader.read(content)));
    // A backslash is more often part of a path or a formula than an escape.
    else fill(parent, {}, tag ? [html(tag, {})] : reader.read(type === "text_special" ? token.markup : content));
  }
}

/** @param {string} text */
const countLetters = (text) => text.replace(/[^\p{L}\\]+/gu, "").length;

/**
 * The text stays raw if it is bare code, or if rendering would hide a mark or lose words or backslashes, as in a row with more cells
 * than its table has columns.
 * @param {string} source
 * @param {Mark[]} marks
 */
export function renderMarkdown(source, marks = []) {
  const tokens = parser.parse(source, {});
  const isJson = /^\s*[[{].*[\]}]\s*$/s.test(source) && source.includes('"');
  if (isJson || (tokens.some(isBareCode) && !tokens.some(({ type }) => type === "fence"))) {
    return renderRaw(source, marks);
  }
  const [root, reader] = [html("div", { class: "markdown" }), new Reader(source, marks)];
  build(root, tokens, reader);
  const languages = tokens.map(({ info }) => info.trim().split(" ")[0]).join("");
  const isWhole = countLetters(root.textContent + languages) === countLetters(source);
  return reader.unseen.size > 0 || !isWhole ? renderRaw(source, marks) : root;
}
