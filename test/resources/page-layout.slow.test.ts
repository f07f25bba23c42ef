import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { NEEDS_BROWSER } from "../support/browser.ts";
import { cellOf, choose, gridTasks, overflowOf, pageOf, visit } from "../support/page.ts";
import { passing, record, recordsOf } from "../support/results.ts";

const PHONE = { viewport: { width: 360, height: 740 } };

describe("the page's layout", NEEDS_BROWSER, () => {
  test("puts cost on a log axis, and on the Pareto front only complete models that nothing beats", async () => {
    const file = await pageOf(
      recordsOf("cheap", passing(5, 10), { cost_usd: 0.001 }),
      recordsOf("middle", passing(9, 10), { cost_usd: 0.01 }),
      recordsOf("beaten", passing(9, 10), { cost_usd: 0.1 }),
      recordsOf("partial", passing(3, 3), { cost_usd: 0.0001 }),
    );
    await visit(file, async (page) => {
      const points = await page.$$eval("#chart circle", (all) =>
        all.map((each) => ({
          name: each.textContent.split(":")[0],
          x: each.cx.baseVal.value,
          isOnFront: each.matches(".solid"),
        })),
      );
      assert.deepEqual(
        points.filter(({ isOnFront }) => isOnFront).map(({ name }) => name),
        ["cheap", "middle"],
      );
      const steps = points.slice(1).map(({ x }, index) => x - points[index].x);
      assert.ok(steps[0] > 50 && steps.every((step) => Math.abs(step - steps[0]) < 0.1), `tenfold steps of ${steps}`);
    });
  });

  test("labels all of 13 crowded models without collision, and never scrolls sideways, wide or on a phone", async () => {
    const crowd = Array.from({ length: 13 }, (_, index) =>
      recordsOf(`vendor-model-${index}.5`, passing(28 - (index % 4), 28), {
        ...{ cost_usd: 0.002 * 1.4 ** (index % 9), wall_clock_s: 5 + (index % 3) },
        text: "unbroken".repeat(100),
      }),
    );
    await visit(await pageOf(...crowd), async (page) => {
      for (const width of [1280, PHONE.viewport.width]) {
        await page.setViewportSize({ width, height: 800 });
        for (const axis of ["cost", "latency"]) {
          await page.locator(`[data-axis=${axis}]`).click();
          const boxesOf = (selector) =>
            page.$$eval(selector, (all) =>
              all.map((each) => ({ name: each.textContent, ...each.getBoundingClientRect().toJSON() })),
            );
          const [labels, others] = [
            await boxesOf("#chart .name"),
            await boxesOf("#chart circle, #chart text:not(.name)"),
          ];
          assert.equal(labels.length, 13, `${axis} at ${width}`);
          // A text's box has a margin around its letters, so a pixel of overlap is not seen.
          const overlaps = (a, b) =>
            a.left + 1 < b.right && b.left + 1 < a.right && a.top + 1 < b.bottom && b.top + 1 < a.bottom;
          for (const label of labels) {
            const hit = [...labels, ...others].find((other) => other !== label && overlaps(label, other));
            assert.equal(hit?.name, undefined, `${label.name} collides, ${axis} at ${width}`);
          }
          assert.equal(await overflowOf(page), 0, `${axis} at ${width}`);
        }
      }
      await cellOf(page, "t01", "vendor-model-0.5").click();
      assert.equal(await overflowOf(page, "#detail"), 0);
    });
  });

  test("keeps markup as text, and long names within a phone's width", async () => {
    const markup = `</script><!--<script>alert(1)</script>"'><img src=x onerror=alert(2)><b>{{ 1 + 1 }}&amp;${"w".repeat(80)}`;
    const [model, task] = [`model ${markup}`, `task ${markup}`];
    const fields = {
      ...{
        text: `answer ${markup}`,
        reasoning: `reasoning ${markup}`,
        category: markup,
        check_detail: `detail ${markup}`,
      },
      tool_calls: [{ name: `tool ${markup}`, arguments: {} }],
      rubric: { [`judge ${markup}`]: { score: 9, scores: [9], rationale: `rationale ${markup}` } },
    };
    const file = await pageOf([
      record(model, task, "F", fields),
      { ...record(model, "__proto__", "E"), error: `error ${markup}` },
      record("__proto__", task, "P"),
    ]);
    const check = async (page) => {
      assert.deepEqual(await gridTasks(page), ["__proto__", task]);
      assert.ok((await page.locator("#ranking").textContent()).includes(model));
      assert.ok((await page.locator("#warnings").textContent()).includes(`error ${markup}`));
      await cellOf(page, task, model).click();
      const shown = await page.getByRole("dialog").textContent();
      for (const place of ["model", "task", "answer", "reasoning", "detail", "tool", "judge", "rationale"]) {
        assert.ok(shown.includes(`${place} ${markup}`), place);
      }
      assert.equal(await page.locator("img, b").count(), 0);
      assert.deepEqual([await overflowOf(page), await overflowOf(page, "#detail")], [0, 0]);
    };
    await visit(file, check, PHONE);
  });

  test("past its limit of 25,000 trials", async (t) => {
    // The failure and the error come last in the file, where a plain cut would lose them.
    const file = await pageOf(
      recordsOf("good", `${"P".repeat(50)} `.repeat(251)),
      recordsOf("poor", `${`${"P".repeat(50)} `.repeat(250)} FE`),
      [record("poor", "last", "F", { text: "the very last answer" }), record("good", "last", "P")],
    );
    await visit(file, async (page) => {
      await t.test("says what it leaves out, and draws the grid in parts", async () => {
        assert.match(await page.locator("#left-out").textContent(), /25,000 trials of 25,054 trials, failures first/);
        const { length } = await gridTasks(page);
        await page.locator("#more").click();
        assert.ok((await gridTasks(page)).length > length);
      });
      await t.test("keeps each cell's count, even where its trials are left out", async () => {
        const row = page.locator("#grid tbody tr", { hasText: "last" });
        assert.match((await row.locator("td").allTextContents()).join(" | "), /1\/1 \| .*0\/1/);
      });
      await t.test("keeps the failures and errors", async () => {
        await choose(page, "outcome", "error");
        assert.deepEqual(await gridTasks(page), ["t251"]);
        await choose(page, "outcome", "fail");
        assert.deepEqual(await gridTasks(page), ["last", "t251"]);
        await cellOf(page, "last", "poor").click();
        assert.match(await page.getByRole("dialog").innerText(), /the very last answer/);
      });
    });
  });
});
