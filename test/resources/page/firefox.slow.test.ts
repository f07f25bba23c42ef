import assert from "node:assert/strict";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { launchFirefox, NEEDS_FIREFOX } from "../../support/browser.ts";
import { sampleRun } from "../../support/sample-run.ts";

test(
  "in Firefox, a reader sorts, filters, reads a failure, goes to the next, compares and goes Back",
  NEEDS_FIREFOX,
  async (t) => {
    const [{ report }, browser] = [await sampleRun(), await launchFirefox()];
    t.after(() => browser.close());
    const page = await browser.newPage();
    const problems = [];
    page.on("pageerror", (error) => problems.push(error.message));
    page.on("console", (message) => message.type() === "error" && problems.push(message.text()));
    const textsOf = (selector) => page.$$eval(selector, (all) => all.map((each) => each.textContent));
    await page.setViewport({ width: 1280, height: 800 });
    await page.goto(pathToFileURL(report).href);

    assert.deepEqual(await textsOf("#chart .name"), ["alpha", "beta"]);
    await page.click('#ranking [data-sort-by^="Cost"]');
    assert.deepEqual(await textsOf("#ranking th a"), ["beta", "alpha", "gamma"]);
    await page.select("[name=outcome]", "fail");
    await page.click('#grid [data-task="mean"]');
    await page.keyboard.press("j");
    assert.deepEqual(await textsOf("#detail-title, .answer h1, em mark.failed"), ["menu", "Menu", "ham"]);
    const { y } = await (await page.$("mark.failed")).boundingBox();
    assert.ok(y > 150 && y < 750, `the mark is at ${y}`);
    await page.keyboard.press("c");
    assert.deepEqual(await page.$$eval("article", (all) => all.map((each) => each.offsetWidth)), [640, 640]);

    await page.evaluate("history.back()");
    await page.waitForSelector("dialog:not([open])");
    assert.equal(await page.$eval("[name=outcome]", ({ value }) => value), "fail");
    assert.deepEqual(problems, []);
  },
);
