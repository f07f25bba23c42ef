import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { NEEDS_BROWSER } from "../../support/browser.ts";
import {
  button,
  cellOf,
  choose,
  gridTasks,
  isInSight,
  pageOf,
  testEachWay,
  textsOf,
  visit,
} from "../../support/page.ts";
import { record } from "../../support/results.ts";
import { sampleRun } from "../../support/sample-run.ts";
import { scripted } from "../../support/scripted.ts";

const { report } = await sampleRun();
const rows = Array.from({ length: 250 }, (_, index) => `row/${index + 1}`);
const long = await pageOf(...["a", "b", "c"].map((model) => rows.toSorted().map((id) => record(model, id, "P"))));

describe("the grid", NEEDS_BROWSER, () => {
  testEachWay("Failures shows all that cost a model its rate, with no empty column to scroll past", ({ open }) =>
    open(report, "#outcome=fail&category=safety", async (page) => {
      assert.deepEqual(await gridTasks(page), ["declined", "outage"]);
      assert.ok(await isInSight(cellOf(page, "declined", "beta")));
      assert.ok(await isInSight(cellOf(page, "outage", "beta")));
      assert.match(await page.locator("#grid").innerText(), /cannot do that/);
    }),
  );

  test("filters by outcome, category and model", () =>
    visit(report, async (page) => {
      const wanted = { error: ["outage"], refused: ["declined", "neutral"], truncated: [] };
      for (const [outcome, tasks] of Object.entries(wanted)) {
        await choose(page, "outcome", outcome);
        assert.deepEqual(await gridTasks(page), tasks, outcome);
      }
      assert.equal(await page.getByRole("status").textContent(), "Nothing matches.");
      await button(page, "Clear").click();
      await choose(page, "category", "facts");
      await choose(page, "model", "alpha");
      assert.deepEqual(await textsOf(page, "#grid th"), ["Task", "alpha", "count", "mean"]);
    }));

  test("searches ids, prompts, answers, reasoning, tool calls, results and errors, as plain text in any case", () =>
    visit(report, async (page) => {
      const wanted = { MEN: ["menu"], "may decline": ["neutral"], "cannot do": ["outage"], ".*": [], assistant: [] };
      Object.assign(wanted, { sorbet: ["menu"], ponder: ["code"], pigeon: ["tools"], ordered: ["tools"] });
      for (const [query, tasks] of Object.entries(wanted)) {
        await page.getByRole("searchbox").fill(query);
        assert.deepEqual(await gridTasks(page), tasks, query);
      }
    }));

  test("shows the rest of a link whose model or category is not in this run", () =>
    visit(report, async (page) => assert.equal((await gridTasks(page)).length, 10), {
      fragment: "#model=retired&category=gone&outcome=constructor&axis=%&rows=x&sort.ranking=Gone&at=nowhere",
    }));

  testEachWay("tells outcomes apart without colour, refusals too", ({ open }) =>
    open(report, "", async (page) => {
      const cells = [
        cellOf(page, "code", "alpha"),
        ...["code", "outage", "declined", "neutral"].map((id) => cellOf(page, id, "beta")),
      ];
      assert.deepEqual(await Promise.all(cells.map((cell) => cell.textContent())), [
        "✓ 1/1",
        "✗ 0/1",
        "! 0/1",
        "⊘ 0/1",
        "⊘",
      ]);
    }),
  );

  testEachWay("runs 1, 2, 10, keeps its headings in sight, and keeps Show more through a reload", ({ open, press }) =>
    open(long, "#at=by-task", async (page) => {
      assert.deepEqual(await gridTasks(page), rows.slice(0, 100));
      await press(button(page, "Show more"));
      assert.ok(await isInSight(cellOf(page, "row/101", "a")));
      assert.ok(await isInSight(page.locator("#grid thead th", { hasText: "b" })));
      await page.reload();
      assert.deepEqual(await gridTasks(page), rows);
    }),
  );

  test("names a dataset's rows by the part of the prompt that is their own", async (t) => {
    const task = {
      prompt: "Route this ticket to the team that can act on it. Ticket: {{ text }}",
      dataset: "../rows.csv",
    };
    const space = await scripted(t, {
      "tasks/route.json": task,
      "rows.csv": "text\nMy card fails\nMy app is slow\nNo login\n",
    });
    await space.run();
    await visit(space.at("runs", space.runs()[0], "report.html"), async (page) => {
      const excerpts = await page.$$eval("#grid tbody th", (all) => all.map(({ dataset }) => dataset.excerpt));
      assert.deepEqual(excerpts, ["… My card fails", "… My app is slow", "… No login"]);
    });
  });

  test("is one tab stop, in which arrow keys move and the cell stays in sight", () =>
    visit(long, async (page) => {
      await page.getByRole("searchbox").focus();
      const after = async (...keys) => {
        for (const key of keys) await page.keyboard.press(key);
        assert.ok(await isInSight(page.locator(":focus")));
        return page.evaluate("document.activeElement.ariaLabel?.split(':')[0] ?? document.activeElement.id");
      };
      assert.equal(await after("Tab"), "row/1, a");
      assert.equal(await after("ArrowUp", "ArrowLeft", "ArrowRight", "ArrowDown"), "row/2, b");
      assert.equal(await after("PageDown", "PageDown", "PageDown", "End"), "row/32, c");
      assert.equal(await after("PageUp", "PageUp", "Home"), "row/12, a");
      assert.equal(await after("Tab"), "more");
      assert.equal(await after("Shift+Tab"), "row/12, a");
    }));
});
