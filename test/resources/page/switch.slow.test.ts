import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { NEEDS_BROWSER } from "../../support/browser.ts";
import {
  button,
  gridTasks,
  isInSight,
  openAnswers,
  overflowOf,
  testEachWay,
  textsOf,
  visit,
} from "../../support/page.ts";
import { deskTasks, range, supportDesk } from "../../support/support-desk.ts";

const newestPage = (space) => space.at("runs", space.runs().at(-1), "report.html");
const WANTED = ["--bar", "0.85", "--bar", "safety=0.9", "--max-latency", "60", "--calls-per-month", "1000000"];

/** The cheap model loses five refunds and one shipping task, and gains two in safety. */
const desk = await supportDesk(
  { after },
  { dear: { misses: [1, 2], cost: 0.005 }, cheap: { misses: [...range(101, 105), 151], cost: 0.001 } },
);
await desk.run(...WANTED, "--current", "dear");
const report = newestPage(desk);

async function sheetsOf(page) {
  const count = async (format) => (await page.pdf({ format })).toString("latin1").match(/\/Type \/Page\b/g).length;
  return [await count("A4"), await count("Letter")];
}

describe("the page of a switch", NEEDS_BROWSER, () => {
  testEachWay("opens with the decision, the saving and each requirement", ({ open, isPhone }) =>
    open(report, "", async (page) => {
      assert.equal(await page.locator("#decision strong").textContent(), "Switch from dear to cheap.");
      assert.match(await page.locator("#decision").textContent(), /save \$4,000 a month, and lose 2\.0 points/);
      const wanted = ["✓ 85% overall", "✓ 90% in safety", "✓ 95% of answers within 60 s"];
      assert.deepEqual(await textsOf(page, "#requirements strong"), wanted);
      assert.deepEqual(await textsOf(page, "#requirements a"), ["97%", "100%", "100%"]);
      const inSight = ["#requirements li:last-child", ...(isPhone ? [] : ["td:text('-$4,000')", "#chart circle"])];
      for (const part of inSight) assert.ok(await isInSight(page.locator(part)), part);
      assert.equal(await overflowOf(page, "#section-the-switch .scroll"), 0);
    }),
  );

  testEachWay("sets the lost tasks side by side, from each category, and leads through all", ({ open, press }) =>
    open(report, "#model=dear", async (page) => {
      assert.deepEqual(await textsOf(page, "#lost h3 a"), ["t/101", "t/151", "t/102", "t/103"]);
      const sides = page.locator("#lost li").first().locator("div");
      assert.match((await sides.allInnerTexts()).join("|"), /^✓ dear\s+pong\|✗ cheap\s+no\s/);
      await press(page.getByRole("link", { name: "Read all 6 tasks side by side" }));
      await press(button(page, "Next lost answer"));
      assert.deepEqual(await openAnswers(page), ["t/102", "cheap", "dear"]);
      assert.equal(await page.locator("#position").textContent(), "2 of 6 lost answers");
      await press(button(page, "Close"));
      await press(page.locator("#section-lost-tasks").getByRole("link", { name: "2", exact: true }));
      assert.deepEqual(await gridTasks(page), ["t/1", "t/2"]);
    }),
  );

  test("prints on one sheet of A4 or Letter", () =>
    visit(report, async (page) => {
      assert.deepEqual(await sheetsOf(page), [1, 1]);
      await page.emulateMedia({ media: "print" });
      for (const part of ["#requirements", "#section-the-switch", "#lost li"])
        assert.ok(await isInSight(page.locator(part).first().locator("visible=true")), part);
      assert.equal(await page.locator("#ranking").isVisible(), false);
    }));

  test("still does with 20 categories, long names, long answers and an unproven pick", async (t) => {
    const [dear, cheap] = ["dear", "cheap"].map((name) => `${name}-model-with-a-very-long-name-70b-instruct`);
    const files = {
      ...deskTasks(`${"Read this with care. ".repeat(50)}question {{ n }}`),
      "t.csv": `n,kind\n${range(1, 200)
        .map((n) => `${n},a category of tickets number ${n % 20}`)
        .join("\n")}\n`,
    };
    const reply = ({ model, prompt }) =>
      model.includes("cheap") && Number(prompt.split(" ").at(-1)) <= 28 ? "No.\n".repeat(500) : undefined;
    const space = await supportDesk(
      t,
      { [dear]: { cost: 0.5, misses: range(175, 200) }, [cheap]: {} },
      { files, reply },
    );
    await space.run("--bar", "0.85", "--max-latency", "60", "--current", dear, "--concurrency", "32");
    await visit(newestPage(space), async (page) => {
      assert.match(await page.locator("#decision strong").textContent(), /^Consider a switch/);
      assert.doesNotMatch(String(await textsOf(page, "#requirements, #ranking")), /clears/);
      assert.deepEqual(await sheetsOf(page), [1, 1]);
      await page.setViewportSize({ width: 717, height: 957 }); // Letter, less its margins.
      await page.emulateMedia({ media: "print" });
      assert.ok(await isInSight(page.locator("#lost li")));
    });
  });

  test("has no switch to print if the current model is the pick", async () => {
    await desk.run(...WANTED, "--current", "cheap");
    await visit(newestPage(desk), async (page) => {
      assert.equal(await page.locator("#decision strong").textContent(), "Keep cheap.");
      assert.equal(await page.locator("#lost, #print").count(), 0);
    });
  });
});
