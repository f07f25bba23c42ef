/** What the tests of the page share: one browser, pages opened from disk, and ways to read them. */
import assert from "node:assert/strict";
import { after } from "node:test";
import { pathToFileURL } from "node:url";
import { launchBrowser, openPage } from "./browser.ts";
import { jsonLines } from "./results.ts";
import { workspace } from "./workspace.ts";

let launched;
after(async () => (await launched)?.close());

/** Opens a file from disk, and fails the test on any console error, alert or request. */
export async function visit(file, act, { fragment = "", ...options } = {}) {
  launched ??= launchBrowser();
  const { page, problems } = await openPage(await launched, pathToFileURL(file).href + fragment, options);
  try {
    await act(page);
    assert.deepEqual(problems, []);
  } finally {
    await page.close();
  }
}

export async function pageOf(...records) {
  const space = workspace({ "r.jsonl": jsonLines(...records) });
  const { code, stderr } = await space.cli("export", "r.jsonl", "--format", "html", "--out", "page.html");
  assert.equal(code, 0, stderr);
  return space.at("page.html");
}

export const textsOf = async (page, selector) =>
  (await page.locator(selector).allTextContents()).map((text) => text.trim());
export const gridTasks = (page) => textsOf(page, "#grid tbody th");
export const choose = (page, name, value) => page.locator(`#filters [name=${name}]`).selectOption(value);
export const cellOf = (page, task, model) => page.getByRole("button", { name: `${task}, ${model}:` });
export const fragmentOf = (page) => page.evaluate("Object.fromEntries(new URLSearchParams(location.hash.slice(1)))");
export const overflowOf = (page, selector = "html") =>
  page.$eval(selector, (node) => node.scrollWidth - node.clientWidth);
