/** The page on Featherbench's 13 real models. The expected failures come from its published records. */
import assert from "node:assert/strict";
import fs from "node:fs";
import { describe, test } from "node:test";
import { NEEDS_BROWSER } from "../support/browser.ts";
import { outside } from "../support/outside.ts";
import {
  button,
  cellOf,
  gridTasks,
  isInSight,
  openAnswers,
  overflowOf,
  testEachWay,
  textsOf,
  visit,
} from "../support/page.ts";
import { readJsonLines, workspace } from "../support/workspace.ts";

const published = readJsonLines(outside("featherbench/results.jsonl"));
const failures = published.filter(({ passed }) => passed !== true);
const space = workspace();
fs.cpSync(outside("featherbench"), space.folder, { recursive: true });
await space.cli("rescore", "results.jsonl", "--fail-under", "0.8");
const report = space.at("runs", space.runs()[0], "report.html");

describe("the page of 13 real models", NEEDS_BROWSER, () => {
  testEachWay("leads from the failed gate to that model's failures, and Back closes one", ({ open, press }) =>
    open(report, "", async (page) => {
      await press(page.locator("#gates").getByRole("link", { name: "fable-5" }));
      const tasks = [...new Set(failures.filter(({ model }) => model === "fable-5").map(({ task }) => task))].sort();
      assert.deepEqual(await gridTasks(page), tasks);
      await press(cellOf(page, tasks[0], "fable-5"));
      assert.match(await page.locator(".verdict h3").textContent(), /Refused, which counts as 0/);
      await page.goBack();
      await page.locator("dialog").waitFor({ state: "hidden" });
      assert.ok(await isInSight(cellOf(page, tasks[0], "fable-5")));
    }),
  );

  testEachWay(
    "steps through every published failure, each with its verdict in sight and nothing cut off",
    ({ open, press }) =>
      open(report, "", async (page) => {
        await press(button(page, `Read the ${failures.length} failures`));
        const seen = [];
        while (seen.length < failures.length) {
          if (seen.length > 0) await press(button(page, "Next failure"));
          seen.push((await openAnswers(page)).join(" "));
          assert.ok(await isInSight(page.locator(".verdict h3")), seen.at(-1));
          for (const pane of [".conversation", ".grading"]) assert.equal(await overflowOf(page, pane), 0, seen.at(-1));
        }
        assert.deepEqual(seen.sort(), failures.map(({ task, model }) => `${task} ${model}`).sort());
      }),
  );

  testEachWay("names all 13 in the chart, and shows a failing cell of the filtered grid at once", ({ open }) =>
    open(report, "#outcome=fail", async (page) => {
      assert.deepEqual(
        (await textsOf(page, "#chart .name")).sort(),
        [...new Set(published.map(({ model }) => model))].sort(),
      );
      assert.ok(await isInSight(page.locator("#grid .cell")));
    }),
  );

  testEachWay("opens the task that was judged well on the answer that failed", ({ open, press }) =>
    open(report, "", async (page) => {
      await press(page.getByRole("row", { name: "judged 8 or more" }).getByRole("link"));
      assert.deepEqual(await openAnswers(page), ["data-fabric-roadmap-user-stories", "kimi-k3"]);
    }),
  );

  test("marks words of every real answer at the right place in its rendered text", () =>
    visit(report, async (page) => {
      const markdown = await page.evaluateHandle('import("page/markdown.js")');
      const results = await markdown.evaluate(
        ({ renderMarkdown }, texts) =>
          texts.map((text) => {
            const words = [...text.matchAll(/(?<!```)\b[a-z]{4,}\b/g)].filter((_, index) => index % 7 === 0);
            const marks = words.map(({ index, 0: word }) => ({ start: index, end: index + word.length, kind: "hit" }));
            const shown = renderMarkdown(text, marks);
            const marked = [...shown.querySelectorAll("mark")].map(({ textContent }) => textContent);
            return {
              marked,
              words: words.map(([word]) => word),
              kinds: [shown.className, renderMarkdown(text).className],
            };
          }),
        published.map(({ text }) => text),
      );
      for (const { marked, words } of results) assert.equal(marked.join(""), words.join(""));
      assert.deepEqual(
        results.filter(({ kinds: [withMarks, without] }) => withMarks !== without),
        [],
      );
    }));
});
