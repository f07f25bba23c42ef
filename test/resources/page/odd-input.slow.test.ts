import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { NEEDS_BROWSER } from "../../support/browser.ts";
import { cellOf, choose, gridTasks, overflowOf, PHONE, pageOf, visit } from "../../support/page.ts";
import { record, recordsOf } from "../../support/results.ts";

describe("a page of odd or very large input", NEEDS_BROWSER, () => {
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

  test("clips a very long answer, and says where the rest is", async () => {
    const file = await pageOf(record("m", "t", "F", { text: "x".repeat(50_123), marks: [[50_010, 50_020]] }));
    const check = async (page) => {
      assert.match(await page.locator(".answer").innerText(), /x\n\[… 123 more characters in the run's files\]$/);
      assert.equal(await page.locator("mark").count(), 0);
    };
    await visit(file, check, { fragment: "#task=t" });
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
