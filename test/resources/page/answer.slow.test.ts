import assert from "node:assert/strict";
import path from "node:path";
import { describe, test } from "node:test";
import { NEEDS_BROWSER } from "../../support/browser.ts";
import { button, isInSight, pageOf, testEachWay, textsOf, visit } from "../../support/page.ts";
import { record } from "../../support/results.ts";
import { CODE, PATTERN, sampleRun } from "../../support/sample-run.ts";
import { judges, scripted } from "../../support/scripted.ts";
import { catalog, ROOT, workspace } from "../../support/workspace.ts";

const { report } = await sampleRun();
const wordsOf = async (page, selector) => (await page.locator(selector).innerText()).replace(/\s+/g, " ");
const read = (file, fragment, act) => visit(file, act, { fragment });

describe("one answer", NEEDS_BROWSER, () => {
  testEachWay("what failed a check is marked and in sight, below the reason, rendered or raw", ({ open, press }) =>
    open(report, "#task=menu", async (page) => {
      for (const around of ["champagne", "*champagne*"]) {
        assert.deepEqual(await textsOf(page, "mark.failed"), ["ham"]);
        assert.ok((await page.locator("mark.failed").locator("..").textContent()).includes(around));
        assert.ok(await isInSight(page.locator("mark.failed")), around);
        assert.ok(await isInSight(page.locator(".reasons li")));
        await press(button(page, "Raw"));
      }
    }),
  );

  testEachWay("a search hit is marked and in sight, also in what is folded", async ({ open }) => {
    for (const [task, q, hit] of [
      ["menu", '"then A"', "Then a"],
      ["code", "PONDER", "ponder"],
      ["tools", "pigeon", "pigeon"],
    ]) {
      await open(report, `#q=${q}&task=${task}&focus=beta`, async (page) => {
        assert.deepEqual(await textsOf(page, ".panes mark.hit"), [hit]);
        assert.ok(await isInSight(page.locator(".panes mark.hit")), q);
      });
    }
  });

  test("m goes from one mark to the next", () =>
    read(report, "#q=sorbet&task=menu", async (page) => {
      await page.keyboard.press("m");
      assert.ok(await isInSight(page.locator("mark.failed")));
    }));

  testEachWay("a tool task shows every turn in order, with each result", ({ open }) =>
    open(report, "#task=tools", async (page) => {
      const turns = [
        "System You keep the stock. User Restock the mugs Tools offered: look, order, confirm",
        'Assistant Let me look. Calls look {"at":"shelf"} Result of look {"left":3}',
        'Assistant Calls order wrong call {"mugs":70} Result of order ordered',
        'Answer They are on their way. Calls confirm {"by":"pigeon"}',
        'Calls that are missing order({"mugs":7})',
      ];
      assert.equal(await wordsOf(page, ".conversation"), turns.join(" "));
    }),
  );

  testEachWay("a mean shows its score, its threshold, the whole pattern and each part's verdict", ({ open }) =>
    open(report, "#task=mean", async (page) => {
      assert.match(await wordsOf(page, ".verdict h3"), /Failed score 0.5, passes at 0.75/);
      assert.ok((await textsOf(page, ".checks dd")).includes(PATTERN));
      const parts = await page.$$eval(".checks li", (all) =>
        all.map((each) => `${each.querySelector("code").textContent} ${each.firstChild.ariaLabel}`),
      );
      assert.deepEqual(parts, ["mean failed", "regex failed", "any passed", "contains failed", "contains passed"]);
    }),
  );

  testEachWay("Markdown is rendered, code keeps its indentation, and the image is shown", ({ open }) =>
    open(report, "#task=code", async (page) => {
      assert.deepEqual(await textsOf(page, ".answer h2"), ["Here"]);
      assert.equal(await page.locator(".answer pre").innerText(), CODE);
      assert.equal(
        await page.locator(".asked img").evaluate((image) => image.decode().then(() => image.naturalWidth)),
        1,
      );
    }),
  );

  test("what was read stands beside what was expected", () =>
    read(report, "#task=count", async (page) => {
      assert.equal(await wordsOf(page, ".values"), "Read from the answer 45 Expected 54");
    }));

  test("judges' rulings and scores are by criterion", () =>
    read(report, "#task=judged", async (page) => {
      const grading = await wordsOf(page, ".grading");
      assert.match(grading, /judge ✓ Says sorry ✗ Offers a refund I read it\./);
      assert.match(grading, /judge 6\.5 of 10 9 Is clear 4 Is brief Clear, but long\./);
      assert.match(grading, /\$0\.0000629 · \d\.\d\d s · 5 tokens/);
    }));

  test("a comparison shows the reference, and what the judge preferred in each order", () =>
    read(report, "#task=reference", async (page) => {
      assert.match(await wordsOf(page, ".grading"), /^Expected Good day/);
      const findings = ["A", "B"].map((side) => `judge prefers the reference, with the answer as ${side}`);
      assert.deepEqual((await textsOf(page, ".reply > p")).sort(), findings);
    }));

  test("a judge that was never asked has no verdict, and lends none to the parts of a free check", async (t) => {
    const free = { type: "all", checks: ["pong", "absent"].map((value) => ({ type: "contains", value })) };
    const checker = { type: "all", checks: [{ type: "judge", criteria: ["Is kind"] }, free] };
    const models = { ...catalog("alpha"), ...judges("judge") };
    const space = await scripted(t, { "models.json": models, "tasks/t.json": { prompt: "Go", checker } });
    await space.run("--judge", "judge");
    await read(space.at("runs", space.runs()[0], "report.html"), "#task=t", async (page) => {
      const signs = await page.$$eval(".checks .sign", (all) => all.map((each) => each.ariaLabel));
      assert.deepEqual(signs, ["failed", "no verdict", "failed", "passed", "failed"]);
    });
  });

  test("a run stored by 0.1.0 shows its prompts, earlier turns and calls", async () => {
    const space = workspace();
    const folder = path.join(ROOT, "test/fixtures/workspace-0.1.0/runs/20261231T141042Z-c40c");
    await space.cli("export", folder, "--format", "html", "--out", "old.html");
    await read(space.at("old.html"), "#task=stock", async (page) => {
      assert.match(await wordsOf(page, ".conversation"), /^User .+ Tools offered: .+ Answer .+ Calls \w+/);
    });
    const file = await pageOf(record("m", "t", "F", { earlier_turns: ["First this."], text: "Then that." }));
    await read(file, "#task=t", async (page) => {
      assert.match(await wordsOf(page, ".conversation"), /not stored.* Assistant First this\. Answer Then that\./);
    });
  });
});
