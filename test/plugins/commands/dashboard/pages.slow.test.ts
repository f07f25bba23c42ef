import assert from "node:assert/strict";
import fs from "node:fs";
import { after, describe, test } from "node:test";
import { NEEDS_BROWSER } from "../../../support/browser.ts";
import { heldRun, NIGHTLY, serve } from "../../../support/dashboard.ts";
import {
  button,
  cellOf,
  gridTasks,
  isInSight,
  openAnswers,
  testEachWay,
  textsOf,
  visit,
} from "../../../support/page.ts";
import { scripted } from "../../../support/scripted.ts";
import { catalog, pingTasks, readJsonLines } from "../../../support/workspace.ts";

const states = (page) => textsOf(page, "#runs .badge");
const focused = (page) => page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent");

/** 27 runs of the task folder, then a benchmark's on 1, 2 and 11 March 2025. */
async function thirtyRuns() {
  const space = await scripted({ after }, { ...pingTasks(1), ...NIGHTLY });
  for (const day of ["01", "02", "11"]) {
    await space.run("b.yaml", "--no-cache");
    const file = `runs/${space.runs().at(-1)}/run.json`;
    space.write({ [file]: { ...JSON.parse(space.read(file)), started_at: `2025-03-${day}T12:00:00.000Z` } });
  }
  for (let made = 0; made < 27; made++) await space.run();
  return { ...space, ...(await serve({ after }, space)) };
}
const many = await thirtyRuns();

describe("the dashboard", NEEDS_BROWSER, () => {
  testEachWay("30 runs have a search, dates and names, and a run has a way back", ({ open, press }) =>
    open(many.url, "", async (page) => {
      assert.equal(await page.getByRole("status").textContent(), "Showing 30 of 30 runs.");
      await page.getByRole("searchbox").fill("NIGHTLY alpha");
      await page.reload();
      const dates = await textsOf(page, "#runs tr:visible time");
      assert.deepEqual(
        dates.map((date) => date.split(", 2025")[0]),
        ["Mar 11", "Mar 2", "Mar 1"],
      );
      await press(page.getByRole("link", { name: "Mar 2," }));
      await page.getByRole("heading", { name: `nightly: run ${many.runs()[1]}` }).waitFor();
      await press(page.getByRole("link", { name: "All runs" }));
      await page.locator("#runs").waitFor();
    }),
  );

  testEachWay("a run is found by its date or its command, and Back keeps the place in the list", ({ open, press }) =>
    open(many.url, "", async (page) => {
      for (const [query, runs] of Object.entries({ "2025-03-02": 1, "march 2025": 3, pick: 0, "": 30 })) {
        await page.getByRole("searchbox").fill(query);
        assert.equal(await page.locator("#runs tbody tr:visible").count(), runs, query);
      }
      const link = page.locator("#runs tbody a").nth(22);
      await press(link);
      await page.locator("#decision").waitFor();
      await page.goBack();
      await page.waitForFunction(() => scrollY > 0);
      assert.ok(await isInSight(link));
    }),
  );

  test("a row stays where it is being read when a new run comes above it", () =>
    visit(many.url, async (page) => {
      const row = page.locator(`[data-row="${many.runs()[10]}"]`);
      await row.scrollIntoViewIfNeeded();
      const { y } = await row.boundingBox();
      await many.run();
      await page.getByText("Showing 31 of 31 runs.").waitFor();
      assert.ok(Math.abs((await row.boundingBox()).y - y) < 2);
      fs.rmSync(many.at("runs", many.runs().at(-1)), { recursive: true });
    }));

  test("a trend is headed by its latest whole run, stored answers or not, and names its colours", async (t) => {
    const space = await scripted(t, pingTasks(10), ({ prompt }) => (prompt === "question 1" ? "pong" : "no"));
    await space.run();
    space.write(pingTasks(10, { checker: { type: "contains", value: "no" } }));
    await space.run();
    await space.run("--tasks", "t02", "--no-cache");
    await visit((await serve(t, space)).url, async (page) => {
      assert.match(await page.locator("#history h3").textContent(), /90% of 10 tasks$/);
      const legend = await textsOf(page, ".legend span");
      assert.deepEqual(
        legend.map((text) => text.split(",")[0]),
        ["10 tasks", "1 task", "10 tasks"],
      );
      await page.getByRole("searchbox").fill("run --tasks t02");
      assert.equal(await page.locator("#runs tbody tr:visible").count(), 1);
    });
  });

  testEachWay("points lie on a time axis and lead to their runs, and cached runs have none", ({ open, press }) =>
    open(many.url, "", async (page) => {
      assert.equal(await page.locator("#history circle").count(), 4);
      await page.getByRole("searchbox").fill("nightly");
      const [first, second, third] = await page.$$eval("#history circle", (all) =>
        all.map(({ cx }) => cx.baseVal.value),
      );
      assert.equal(Math.round((third - first) / (second - first)), 10);
      assert.equal(await page.locator("#history polyline").count(), 1);
      await press(page.locator("#history a").last());
      await page.waitForURL(`${many.url}runs/${many.runs()[2]}`);
    }),
  );

  testEachWay(
    "a new run appears, stops and is resumed in place, with the sort and the focus kept",
    async ({ t, open, press }) => {
      const space = await scripted(t, pingTasks(2));
      await space.run();
      await open((await serve(t, space)).url, "", async (page) => {
        await page.evaluate("window.isSamePage = true");
        await press(button(page, /^Run$/));
        const run = await heldRun(t, space);
        await page.getByText("running").waitFor();
        await run.kill();
        await page.getByText("stopped").waitFor();
        await space.run("--resume", run.id);
        await page.locator(".badge", { hasText: "complete" }).nth(1).waitFor();
        assert.deepEqual(await states(page), ["complete", "resumed", "complete"]);
        assert.equal(await page.locator("[aria-sort=ascending]").textContent(), "Run");
        assert.deepEqual([await focused(page), await page.evaluate("window.isSamePage")], ["Run", true]);
      });
    },
  );

  testEachWay(
    "a live run's page follows it under the reader's hands, and says when it is killed",
    async ({ t, open, press }) => {
      const space = await scripted(t, pingTasks(4));
      const [run, { url }] = await Promise.all([heldRun(t, space), serve(t, space)]);
      await run.answer(`no${"\n\nand more".repeat(100)}`);
      await open(`${url}runs/${run.id}`, "#sort.ranking=Latency", async (page) => {
        assert.match(await page.locator("#state").textContent(), /in progress/);
        await cellOf(page, "t01", "alpha").focus();
        await run.answer("pong");
        await cellOf(page, "t02", "alpha").waitFor();
        assert.match(await focused(page), /^t01, alpha/);
        assert.equal(await page.locator("#ranking [aria-sort]").textContent(), "Latency");

        await press(cellOf(page, "t01", "alpha"));
        const line = page.getByText("and more").nth(60);
        await line.scrollIntoViewIfNeeded();
        const place = await line.boundingBox();
        await run.answer("no");
        await page.getByText("1 of 2 failures").waitFor();
        assert.deepEqual(await line.boundingBox(), place);

        await run.kill();
        await page
          .locator("#state", { hasText: `stopped before its end. To finish it, run npx quillbench --resume ${run.id}` })
          .waitFor();
        assert.deepEqual(await gridTasks(page), ["t01", "t02", "t03"]);
      });
    },
  );

  testEachWay("a verdict is overruled with a reason, and the figures follow", async ({ t, open, press }) => {
    const files = { "models.json": catalog("alpha", "beta"), ...pingTasks(2) };
    const space = await scripted(t, files, ({ model, prompt }) =>
      prompt === "question 1" ? `ping from ${model}` : "pong",
    );
    await space.run();
    await open(`${(await serve(t, space)).url}runs/${space.runs()[0]}`, "#task=t01&outcome=fail", async (page) => {
      await press(button(page, "Overrule"));
      await press(button(page, "Count as a pass"));
      await page.getByLabel("Reason").fill("Ping <will> do.");
      await press(button(page, "Count as a pass"));
      await page.getByText("A person overruled the check, which failed it. Ping <will> do.").waitFor();
      assert.deepEqual(await openAnswers(page), ["t01", "alpha"]);
      assert.match(await page.locator(".verdict h3").textContent(), /Passed/);
      assert.equal(await page.locator(".checks .sign").getAttribute("aria-label"), "failed");
      assert.deepEqual(await textsOf(page, "#ranking .rate strong"), ["100%", "50%"]);
      const saved = readJsonLines(space.at("reviews.jsonl")).map(({ passed, note }) => [passed, note]);
      assert.deepEqual(saved, [[true, "Ping <will> do."]]);
      await press(button(page, "Next failure"));
      assert.deepEqual(await openAnswers(page), ["t01", "beta"]);
    });
  });

  test("o starts an overruling, and Escape gives up that alone", async (t) => {
    const space = await scripted(t, pingTasks(1));
    await space.run();
    const { url } = await serve(t, space);
    const check = async (page) => {
      await page.keyboard.type("ojk");
      assert.equal(await page.getByLabel("Reason").inputValue(), "jk");
      await page.keyboard.press("Escape");
      assert.equal(await page.locator("dialog[open] .verdict:not(:has(form))").count(), 1);
    };
    await visit(`${url}runs/${space.runs()[0]}`, check, { fragment: "#task=t01" });
  });
});
