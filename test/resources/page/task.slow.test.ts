import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { NEEDS_BROWSER } from "../../support/browser.ts";
import {
  button,
  cellOf,
  choose,
  fragmentOf,
  isInSight,
  openAnswers,
  pageOf,
  testEachWay,
  visit,
} from "../../support/page.ts";
import { record } from "../../support/results.ts";
import { sampleRun } from "../../support/sample-run.ts";

const { report } = await sampleRun();
const closed = (page) =>
  page.waitForFunction(() => !location.hash.includes("task=") && !document.querySelector("dialog[open]"));

describe("moving among answers", NEEDS_BROWSER, () => {
  testEachWay("Back closes the task, however many were read, and Forward opens it again", ({ open, press }) =>
    open(report, "#outcome=fail", async (page) => {
      await press(cellOf(page, "code", "beta"));
      await press(button(page, "Next failure"));
      await page.goBack();
      await closed(page);
      assert.equal((await fragmentOf(page)).outcome, "fail");
      assert.ok(await isInSight(cellOf(page, "code", "beta")));
      await page.goForward();
      assert.deepEqual(await openAnswers(page), ["count", "beta"]);
    }),
  );

  testEachWay(
    "Close stays in reach far down an answer, and a link straight to a task closes onto the report",
    ({ open, press }) =>
      open(report, "#task=menu&focus=beta", async (page) => {
        await page.getByText("The call").scrollIntoViewIfNeeded();
        assert.ok(await isInSight(button(page, "Close")));
        await press(button(page, "Close"));
        await closed(page);
        assert.ok(await page.locator("#decision").isVisible());
      }),
  );

  testEachWay(
    "Next goes through all that cost a model its rate, task by task, and stops at the last",
    ({ open, press }) =>
      open(report, "", async (page) => {
        await press(button(page, "Read the 11 failures"));
        const seen = [];
        for (let step = 0; step < 11; step++) {
          seen.push((await openAnswers(page)).join(" "));
          if (step < 10) await press(button(page, "Next failure"));
        }
        const betas = ["code", "count", "declined", "judged", "mean", "menu", "outage"].map((id) => `${id} beta`);
        assert.deepEqual(seen, [...betas, "reference alpha", "reference gamma", "reference beta", "tools beta"]);
        assert.equal(await page.locator("#position").textContent(), "11 of 11 failures");
        assert.ok(await button(page, "Next failure").isDisabled());
      }),
  );

  test("j and k respect the filters, and h and l stay within the task", () =>
    visit(report, async (page) => {
      await choose(page, "category", "safety");
      const after = async (key) => {
        await page.keyboard.press(key);
        return (await openAnswers(page)).join(" ");
      };
      await page.locator("#decision").click();
      const steps = [];
      for (const key of "jjjkhhl") steps.push(await after(key));
      const [declined, outage] = ["declined beta", "outage beta"];
      assert.deepEqual(steps, [
        declined,
        outage,
        outage,
        declined,
        "declined gamma",
        "declined alpha",
        "declined gamma",
      ]);
    }));

  test("where the filters leave no failure, j goes through every answer that they do leave", () =>
    visit(
      report,
      async (page) => {
        await page.keyboard.type("jj");
        assert.deepEqual(await openAnswers(page), ["mean", "alpha"]);
        assert.match(await page.locator("#position").textContent(), /^2 of 2 answers/);
      },
      { fragment: "#model=alpha&category=facts" },
    ));

  test("a letter typed into the search is no shortcut", () =>
    visit(report, async (page) => {
      await page.getByRole("searchbox").pressSequentially("judged");
      assert.deepEqual(await fragmentOf(page), { q: "judged", at: "by-task" });
    }));

  test("Escape returns to the cell that opened the task", () =>
    visit(report, async (page) => {
      assert.equal(await page.locator("#detail article").count(), 0, "answers are drawn on demand");
      await cellOf(page, "declined", "beta").press("Enter");
      assert.match(await page.locator(".verdict").innerText(), /Refused, which counts as 0/);
      await page.keyboard.press("Escape");
      await closed(page);
      assert.match(await page.evaluate("document.activeElement.ariaLabel"), /^declined, beta/);
    }));

  testEachWay("any two answers stand side by side, and a reload keeps them", ({ open, press, isPhone }) =>
    open(report, "#task=code&focus=beta", async (page) => {
      await press(button(page, "Compare"));
      assert.deepEqual(await openAnswers(page), ["code", "beta", "alpha"]);
      await page.getByLabel("Answer to compare with").selectOption({ label: "✓ gamma" });
      await press(button(page, "Raw"));
      await press(page.getByText("Reasoning"));
      await page.reload();
      assert.deepEqual(await openAnswers(page), ["code", "beta", "gamma"]);
      assert.match(await page.locator("#answer-1 .answer").innerText(), /Let me ponder[\s\S]*## Here/);
      const boxes = await Promise.all([1, 2].map((side) => page.locator(`#answer-${side}`).boundingBox()));
      const spans = boxes.flatMap(({ x, width }) => [x, width]);
      assert.deepEqual(spans, isPhone ? [0, 390, 0, 390] : [0, 640, 640, 640]);
    }),
  );

  test("two records of one trial are two answers", async () => {
    const twice = ["first", "second"].map((text, day) =>
      record("m", "t", "F", { text, timestamp: `2026-01-0${day + 1}` }),
    );
    await visit(await pageOf(twice), async (page) => {
      await page.keyboard.type("jj");
      await page.reload();
      assert.match(await page.locator(".answer").innerText(), /second/);
    });
  });

  test("a link to a task that the page lacks says so", () =>
    visit(report, async (page) => assert.match(await page.getByRole("dialog").innerText(), /not in the page/), {
      fragment: "#task=constructor",
    }));
});
