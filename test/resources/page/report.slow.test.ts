import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { loadBuiltIns, reportPage, summarize } from "../../../eval.ts";
import { openRun } from "../../../plugins/lib/runs/folders.ts";
import { NEEDS_BROWSER } from "../../support/browser.ts";
import {
  button,
  choose,
  gridTasks,
  isInSight,
  openAnswers,
  pageOf,
  testEachWay,
  textsOf,
  visit,
} from "../../support/page.ts";
import { record, recordsOf } from "../../support/results.ts";
import { sampleRun } from "../../support/sample-run.ts";
import { scripted } from "../../support/scripted.ts";
import { failure } from "../../support/stand-in.ts";
import { catalog, pingTasks } from "../../support/workspace.ts";

const sample = await sampleRun();
const { report } = sample;
const ranked = (page) => textsOf(page, "#ranking tbody th a");
const newestPage = (space) => space.at("runs", space.runs().at(-1), "report.html");

/** Of 20 tasks that passed, the first has an error and the next 14 fail. */
async function regression() {
  const space = await scripted({ after }, pingTasks(20));
  await space.run();
  space.server.answer = ({ prompt }) => {
    const number = Number(prompt.split(" ")[1]);
    return number === 1 ? failure(400) : number <= 15 ? "no" : "pong";
  };
  await space.exits(3, ["--no-cache", "--baseline", "latest", "--fail-under", "0.9"]);
  return newestPage(space);
}
const failedGates = await regression();

describe("a report", NEEDS_BROWSER, () => {
  testEachWay("a sort and a filter come back from a link, which opens where they were set", async ({ open, press }) => {
    let fragment;
    await open(report, "", async (page) => {
      const heading = page.locator("#ranking").getByRole("button", { name: "Cost" });
      await press(heading);
      assert.deepEqual(await ranked(page), ["beta", "alpha", "gamma"]);
      await press(heading);
      await press(page.locator("[data-axis=latency]"));
      await choose(page, "outcome", "error");
      fragment = await page.evaluate("location.hash");
    });
    await open(report, fragment, async (page) => {
      assert.deepEqual(await ranked(page), ["alpha", "beta", "gamma"], "an unknown cost is last both ways");
      assert.match(await page.locator("#ranking [aria-sort=descending]").textContent(), /Cost/);
      assert.equal(await page.locator("#chart svg").getAttribute("aria-label"), "Pass rate against latency");
      assert.deepEqual(await gridTasks(page), ["outage"]);
      assert.ok(await isInSight(page.locator("#grid .cell")));
      await page.reload();
      await page.waitForFunction(() => scrollY > 0);
      assert.ok(await isInSight(page.locator("#grid .cell")));
    });
  });

  testEachWay("the list of sections leads to each, and a model's name to its failures", ({ open, press }) =>
    open(report, "#q=sorbet", async (page) => {
      await press(page.locator("#contents").getByRole("link", { name: "Ranking" }));
      assert.ok(await isInSight(page.locator("#section-ranking h2")));
      await page.locator("#contents [aria-current]", { hasText: "Ranking" }).waitFor();
      await press(page.locator("#ranking").getByRole("link", { name: "alpha" }));
      assert.deepEqual(await gridTasks(page), ["reference"]);
      assert.ok(await isInSight(page.locator("#grid .cell")));
    }),
  );

  testEachWay("a failed gate comes first, with links, and tells new errors from new failures", ({ open, press }) =>
    open(failedGates, "", async (page) => {
      assert.ok(await isInSight(page.locator("#gates h2")));
      const [gates, decision] = await Promise.all(
        ["#gates", "#decision"].map((each) => page.locator(each).boundingBox()),
      );
      assert.ok(gates.y < decision.y);
      const said = (await page.locator("#gates").innerText()).replace(/\s+/g, " ");
      assert.match(said, /^2 gates failed alpha scores 0.25, under --fail-under 0.9/);
      assert.match(said, /Newly failing: t02 t03 t04 t05 t06 t07 and 8 more New errors, with no answer to grade: t01$/);
      await press(button(page, "and 8 more"));
      await page.reload();
      await press(page.locator("#gates").getByRole("link", { name: "t15" }));
      assert.deepEqual(await openAnswers(page), ["t15", "alpha"]);
    }),
  );

  testEachWay("a task worth a look opens on the answer in question", async ({ open, press }) => {
    const judged = { rubric: { judge: { score: 9, scores: [9] } } };
    const file = await pageOf(recordsOf("best", "FF PP PP PP"), recordsOf("shaky", "PF PP FF FF"), [
      record("wordy", "t01", "F"),
      record("wordy", "t01", "F", { trial: 2, ...judged }),
    ]);
    for (const [row, model] of Object.entries({ Flaky: "shaky", "judged 8": "wordy" })) {
      await open(file, "", async (page) => {
        await press(page.getByRole("row", { name: row }).getByRole("link", { name: "t01" }));
        assert.deepEqual(await openAnswers(page), ["t01", model]);
        assert.equal(
          await page.getByLabel("Answer", { exact: true }).locator(":checked").textContent(),
          `✗ ${model}, trial 2`,
        );
      });
    }
  });

  testEachWay("costs are per 1,000 trials, and in sight beside the rate", async ({ open }) => {
    await open(await pageOf(recordsOf("cheap", "P P", { cost_usd: 0.0000629 })), "#at=ranking", async (page) => {
      assert.ok(await isInSight(page.locator("#ranking").getByText("$0.0629")));
      assert.match(await page.locator("#chart").textContent(), /Cost per 1,000 trials \(log scale\)/);
    });
  });

  test("the decision's first sentence has the weight, and its commands are code", () =>
    visit(report, async (page) => {
      const { decision, run_id } = sample.summary();
      assert.equal(await page.locator("#decision").textContent(), decision.replaceAll("`", ""));
      assert.match(
        await page.locator("#decision strong").textContent(),
        /^alpha is the cheapest .* per 1,000 trials\.$/,
      );
      assert.ok((await textsOf(page, "#decision code")).includes(`npx tsx eval.ts review ${run_id}`));
    }));

  test("follows the reader's dark theme", () =>
    visit(report, async (page) => {
      const red = () => page.evaluate("Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0])");
      assert.ok((await red()) > 200);
      await page.emulateMedia({ colorScheme: "dark" });
      assert.ok((await red()) < 60);
    }));

  test("the tables of a group share a section, with a switch that a reload keeps", async (t) => {
    const lines = ["cat", "cat", "dog", "dog"].map((expected, id) => `${JSON.stringify({ id, expected })}\n`);
    const task = { prompt: "Animal {{ id }}", dataset: "../pets.jsonl", checker: { type: "short_answer" } };
    const files = { "models.json": catalog("alpha", "beta"), "pets.jsonl": lines.join(""), "tasks/pets.json": task };
    const space = await scripted(t, files, ({ model }) => (model.includes("alpha") ? "cat" : "dog"));
    await space.run();
    await visit(newestPage(space), async (page) => {
      const section = page.getByRole("region", { name: "Labels in pets" });
      await section.getByRole("button", { name: "beta" }).click();
      await page.reload();
      assert.equal(await section.getByRole("table").count(), 1);
      assert.match(await section.getByRole("table").innerText(), /cat\t0\t2\t0.*\ndog\t0\t2\t0/);
    });
  });

  test("a model that a search stopped has no rate, no band and no point", async (t) => {
    const files = { "models.json": catalog("good", "poor"), ...pingTasks(60) };
    const space = await scripted(t, files, ({ model }) =>
      model.includes("good") ? { text: "pong", cost: 0.01 } : "no",
    );
    await space.run("pick", "--bar", "0.8");
    await visit(newestPage(space), async (page) => {
      const row = page.locator("#ranking tr", { hasText: "poor" });
      assert.match(await row.innerText(), /passed 0 of \d+\s+80% overall cannot be proven on 60 tasks.*stopped early/s);
      assert.doesNotMatch(await row.innerText(), /–|\d%(?! overall)/);
      assert.equal(
        await row
          .locator(".interval")
          .or(page.locator("circle", { hasText: "poor" }))
          .count(),
        0,
      );
      assert.deepEqual((await textsOf(page, "#contents a")).slice(0, 3), ["Decision", "Trade-off", "Ranking"]);
      assert.equal(await page.getByRole("region", { name: "The search" }).count(), 0);
    });
  });

  test("a public page filters too, and holds no prompt, answer or rationale", async () => {
    const run = openRun(sample.at("runs", sample.runs()[0]), () => {});
    const report = await summarize(run, await loadBuiltIns());
    const markup = reportPage(report, { isPublic: true, title: "Leaderboard" });
    assert.doesNotMatch(markup, /Plan a meal|champagne|Clear, but long|Is brief|option-19/);
    sample.write({ "board.html": markup });
    await visit(sample.at("board.html"), async (page) => {
      await choose(page, "category", "safety");
      await choose(page, "outcome", "fail");
      assert.deepEqual(await gridTasks(page), ["declined", "outage"]);
      assert.equal(await page.locator("#grid button, dialog").count(), 0);
    });
  });
});
