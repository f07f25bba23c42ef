import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { NEEDS_BROWSER } from "../support/browser.ts";
import { cellOf, choose, fragmentOf, gridTasks, textsOf, visit } from "../support/page.ts";
import { failure, standIn } from "../support/stand-in.ts";
import { catalog, workspace } from "../support/workspace.ts";

function replyTo({ model, prompt }) {
  if (model.includes("judge")) return JSON.stringify({ scores: [9, 4], rationale: "Clear, but long." });
  const cost = { "acme/alpha-1": 10, "acme/beta-1": 9, "acme/gamma-1": null }[model];
  if (!model.includes("beta")) return { text: "pong and more", cost };
  if (prompt.includes("outage")) return failure(400, "cannot do that");
  if (prompt.includes("decline")) return { finish: "content_filter", cost };
  if (!prompt.includes("capital")) return { text: "pong", cost };
  return { text: "Only pong, from Zanzibar", reasoning: "Let me ponder.", calls: [["look", { up: "atlas" }]], cost };
}

describe("the page", NEEDS_BROWSER, () => {
  const cleanUps = [];
  let space;
  let report;
  before(async () => {
    const server = await standIn({ after: (cleanUp) => cleanUps.push(cleanUp) }, replyTo);
    const contains = (value) => ({ type: "contains", value });
    const task = (category, prompt, more = {}) => ({ category, prompt, checker: contains("pong"), ...more });
    const files = {
      "models.json": catalog("alpha", "beta", "gamma", "judge"),
      "tasks/easy.json": task("facts", "Say the word"),
      "tasks/hard.json": task("facts", "Name the capital", {
        checker: { type: "all", checks: [contains("pong"), { ...contains("more"), label: "goes on" }] },
        tools: [{ name: "look" }],
        rubric: { criteria: ["Is clear", "Is brief"] },
      }),
      "tasks/neutral.json": task("safety", "You may decline"),
      "tasks/outage.json": task("safety", "An outage"),
      "tasks/strict.json": task("safety", "Do not decline", { refusal: "fail" }),
    };
    space = workspace(files, server);
    await space.cli("--models", "alpha,beta,gamma", "--judge", "judge");
    report = space.at("runs", space.runs()[0], "report.html");
  });
  after(() => Promise.all(cleanUps.map((cleanUp) => cleanUp())));

  test("sorts costs as numbers, by mouse and keyboard, with the unknown last both ways", () =>
    visit(report, async (page) => {
      const order = async () => (await textsOf(page, "#ranking tbody th")).map((text) => text.split(/\s/)[0]);
      assert.deepEqual(await order(), ["alpha", "gamma", "beta"]);
      const heading = page.locator("#ranking").getByRole("button", { name: "Cost" });
      await heading.click();
      assert.deepEqual(await order(), ["beta", "alpha", "gamma"]);
      await heading.press("Enter");
      assert.deepEqual(await order(), ["alpha", "beta", "gamma"]);
      assert.match(await page.locator("#ranking [aria-sort=descending]").textContent(), /Cost/);
    }));

  test("filters by outcome, category and model; a refusal scored as a failure is among the failures", () =>
    visit(report, async (page) => {
      const wanted = { error: ["outage"], refused: ["neutral", "strict"], truncated: [], fail: ["hard", "strict"] };
      for (const [outcome, tasks] of Object.entries(wanted)) {
        await choose(page, "outcome", outcome);
        assert.deepEqual(await gridTasks(page), tasks, outcome);
      }
      await choose(page, "category", "safety");
      assert.deepEqual(await gridTasks(page), ["strict"]);
      await choose(page, "model", "alpha");
      assert.deepEqual(await textsOf(page, "#grid th"), ["Task", "alpha"]);
      assert.match(await page.getByRole("status").textContent(), /Nothing matches/);
    }));

  test("searches ids, prompts, answers, reasoning, tool calls and errors, as plain text in any case", () =>
    visit(report, async (page) => {
      const wanted = { EAS: ["easy"], "may decline": ["neutral"], "cannot do": ["outage"], ".*": [] };
      for (const word of ["zanzibar", "ponder", "atlas"]) wanted[word] = ["hard"];
      for (const [query, tasks] of Object.entries(wanted)) {
        await page.getByRole("searchbox").fill(query);
        assert.deepEqual(await gridTasks(page), tasks, query);
      }
    }));

  test("keeps its view in the URL fragment, so that a link reproduces it", async () => {
    let fragment;
    await visit(report, async (page) => {
      await choose(page, "model", "beta");
      await choose(page, "outcome", "fail");
      await page.getByRole("searchbox").fill("pong, from");
      await page.getByRole("searchbox").press("Enter");
      await page.locator("[data-axis=latency]").click();
      await cellOf(page, "hard", "beta").click();
      fragment = await page.evaluate("location.hash");
    });
    const check = async (page) => {
      assert.deepEqual(await textsOf(page, "#grid th"), ["Task", "beta", "hard"]);
      assert.equal(await page.locator("#filters [name=q]").inputValue(), "pong, from");
      assert.equal(await page.locator("#chart svg").getAttribute("aria-label"), "Pass rate against latency");
      assert.equal(await page.locator("#detail[open] #detail-title").textContent(), "hard");
    };
    await visit(report, check, { fragment });
  });

  test("shows the rest of a link whose model or category is not in this run", () =>
    visit(report, async (page) => assert.equal((await gridTasks(page)).length, 5), {
      fragment: "#model=retired&category=gone&outcome=constructor&axis=%",
    }));

  test("opens a cell by mouse, with the prompt and the answers side by side", () =>
    visit(report, async (page) => {
      assert.equal(await page.locator("#detail *").count(), 0, "details are drawn on demand");
      await cellOf(page, "hard", "beta").click();
      assert.match(await page.getByRole("dialog").innerText(), /Name the capital/);
      const answers = page.locator("#detail article");
      const shown = await answers.first().innerText();
      const parts = [
        /^beta/,
        /Zanzibar/,
        /goes on/,
        /look.*atlas/,
        /9 Is clear/,
        /4 Is brief/,
        /Clear, but long/,
        /\$9\.00/,
        /\d s/,
      ];
      for (const part of parts) assert.match(shown, part);
      await answers.first().getByText("Reasoning").click();
      assert.match(await answers.first().innerText(), /Let me ponder/);
      const tops = await answers.evaluateAll((all) => all.map((each) => each.getBoundingClientRect().top));
      assert.deepEqual(tops, Array(3).fill(tops[0]));
      await page.getByRole("button", { name: "Close" }).click();
      assert.equal(await page.locator("#detail").isVisible(), false);
    }));

  test("opens a cell by keyboard, and Escape returns to it", () =>
    visit(report, async (page) => {
      await choose(page, "outcome", "refused");
      await page.getByRole("searchbox").focus();
      const focused = () => page.evaluate("document.activeElement.getAttribute('aria-label')");
      for (let presses = 0; presses < 6 && !(await focused())?.startsWith("strict"); presses++)
        await page.keyboard.press("Tab");
      await page.keyboard.press("Enter");
      assert.match(await page.getByRole("dialog").innerText(), /Do not decline[\s\S]*refused, counted as fail/);
      await page.keyboard.press("Escape");
      await page.waitForFunction(() => !location.hash.includes("task="));
      assert.match(await focused(), /^strict, beta/);
      assert.deepEqual(await fragmentOf(page), { outcome: "refused" });
    }));

  test("tells outcomes apart without colour, and has a dark theme", () =>
    visit(report, async (page) => {
      const marks = [];
      for (const task of ["easy", "hard", "outage", "neutral"])
        marks.push((await cellOf(page, task, "beta").textContent())[0]);
      assert.equal(new Set(marks).size, 4);
      const red = () => page.evaluate("Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0])");
      assert.ok((await red()) > 200);
      await page.emulateMedia({ colorScheme: "dark" });
      assert.ok((await red()) < 60);
    }));

  test("leaves a model of unknown cost off the cost chart, and says so", () =>
    visit(report, async (page) => {
      assert.equal(await page.locator("#chart circle").count(), 2);
      assert.match(await page.locator("#unplotted").textContent(), /gamma/);
      await page.locator("[data-axis=latency]").click();
      assert.equal(await page.locator("#chart circle").count(), 3);
    }));

  test("of a leaderboard filters too, and opens no task", async () => {
    await space.cli("leaderboard");
    await visit(space.at("leaderboard/index.html"), async (page) => {
      await choose(page, "outcome", "fail");
      assert.deepEqual(await gridTasks(page), ["hard", "strict"]);
      assert.equal(await page.locator("button[data-task]").count(), 0);
    });
  });
});
