/** What the tests of the page share: one browser, pages opened from disk, and ways to read them. */
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { launchBrowser, openPage } from "./browser.ts";
import { jsonLines } from "./results.ts";
import { workspace } from "./workspace.ts";

let launched;
after(async () => (await launched)?.close());

/** Opens a file or an address, and fails the test on any console error, alert or request. */
export async function visit(place, act, { fragment = "", ...options } = {}) {
  launched ??= launchBrowser();
  const url = place.startsWith("http:") ? place : pathToFileURL(place).href;
  const { page, problems } = await openPage(await launched, url + fragment, options);
  try {
    await act(page);
    assert.deepEqual(problems, []);
  } finally {
    await page.close();
  }
}

export const PHONE = { viewport: { width: 390, height: 740 }, hasTouch: true };

const READERS = {
  "1280 px, by mouse": { options: {}, press: (control) => control.click() },
  "390 px, dark, by touch": { options: { ...PHONE, colorScheme: "dark" }, press: (control) => control.tap() },
  "1280 px, dark, by keyboard": { options: { colorScheme: "dark" }, press: (control) => control.press("Enter") },
};

/**
 * One test for each way of reading. `act` gets `open(place, fragment, then)`, `press(control)` and `isPhone`.
 * No view may scroll sideways.
 */
export function testEachWay(name, act) {
  for (const [way, { options, press }] of Object.entries(READERS)) {
    const open = (place, fragment, then) => {
      const actAndMeasure = async (page) => {
        await then(page);
        assert.equal(await overflowOf(page), 0);
        if (await page.locator("dialog[open]").count()) assert.equal(await overflowOf(page, "dialog"), 0);
      };
      return visit(place, actAndMeasure, { ...options, fragment });
    };
    test(`${name} (${way})`, (t) => act({ t, open, press, isPhone: "hasTouch" in options }));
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
export const button = (page, name) => page.getByRole("button", { name }).first();

/** Whether a reader sees it without scrolling: its middle is on the screen, and nothing lies over it. */
export const isInSight = (locator) =>
  locator.first().evaluate((node) => {
    const [{ left, top, width, height }] = node.getClientRects();
    return node.contains(document.elementFromPoint(left + width / 2, top + height / 2));
  });

/** The task, and the model of each answer that is open. */
export const openAnswers = async (page) => [
  await page.locator("dialog[open] #detail-title").textContent(),
  ...(await page.locator("dialog article").evaluateAll((all) => all.map((each) => each.ariaLabel))),
];
