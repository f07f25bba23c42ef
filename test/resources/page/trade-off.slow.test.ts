import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { NEEDS_BROWSER } from "../../support/browser.ts";
import { overflowOf, PHONE, pageOf, testEachWay, textsOf, visit } from "../../support/page.ts";
import { passing, recordsOf } from "../../support/results.ts";

describe("the chart", NEEDS_BROWSER, () => {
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
        cost_usd: 0.002 * 1.4 ** (index % 9),
        wall_clock_s: 5 + (index % 3),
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
    });
  });

  testEachWay("among 40 models, draws no line to a far label but for the pick and the front", async ({ open }) => {
    const crowd = Array.from({ length: 40 }, (_, at) =>
      recordsOf(`vendor-model-${at}`, passing(28 - (at % 4), 28), { cost_usd: 0.002 * 1.1 ** at }),
    );
    await open(await pageOf(...crowd), "", async (page) => {
      assert.deepEqual(await textsOf(page, "#chart .name.pick"), ["vendor-model-0"]);
      assert.ok((await page.locator("#chart .leader").count()) <= 1);
      assert.equal(await page.locator("#chart circle").count(), 40);
    });
  });

  testEachWay("gives long names that differ only in the middle labels of their own", async ({ open }) => {
    const names = ["70b", "405b"].map((size) => `meta-llama/llama-3.1-${size}-instruct@with-a-long-variant`);
    const file = await pageOf(
      ...names.map((name, index) => recordsOf(name, passing(8 + index, 10), { cost_usd: 0.01 + index })),
    );
    await open(file, "", async (page) =>
      assert.deepEqual(new Set(await textsOf(page, "#chart .name")), new Set(names)),
    );
  });

  test("leaves off a model of unknown cost, and one that never answered, and says so", async () => {
    const file = await pageOf(
      recordsOf("priced", "P F"),
      recordsOf("unpriced", "P P", { cost_usd: null }),
      recordsOf("down", "E E"),
    );
    await visit(file, async (page) => {
      assert.deepEqual(await textsOf(page, "#chart .name"), ["priced"]);
      assert.match(await page.locator("#unplotted").textContent(), /unpriced, down/);
      await page.locator("[data-axis=latency]").click();
      assert.equal(await page.locator("#chart circle").count(), 2);
    });
  });
});
