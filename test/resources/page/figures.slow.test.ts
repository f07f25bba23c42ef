import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { NEEDS_BROWSER } from "../../support/browser.ts";
import { button, choose, gridTasks, isInSight, pageOf, testEachWay, textsOf, visit } from "../../support/page.ts";
import { passing, record, recordsOf } from "../../support/results.ts";
import { scripted } from "../../support/scripted.ts";
import { failure } from "../../support/stand-in.ts";

const misses = await pageOf(
  record("m", "wrong", "F"),
  record("m", "prose", "F", { unreadable: true }),
  record("m", "comma", "F", { unreadable: true, repairable: true }),
  record("m", "long", "F", { unreadable: true, truncated: true }),
  record("m", "down", "E"),
  record("m", "declined", "R"),
  record("m", "by-rule", "P", { guessed: true, text: "It’s **not** the big**ger** one" }),
  record("m", "by-judge", "P", { guessed: true, rulings: [{ judge: "wise", verdicts: [true], question_hash: "q" }] }),
);

const lines = (rows) => rows.map((row, id) => `${JSON.stringify({ id, ...row })}\n`).join("");
const REPLIES = {
  ...{ "Pet 0": "cat", "Pet 1": "dog", "Pet 2": "dog", "Pet 3": failure(400), "Pet 4": "Answer: fish" },
  ...{ "Bill 0": '{"total": 1, "tax": 2}', "Bill 1": '{"total": 1, "tax": 9}' },
};
const space = await scripted(
  { after },
  {
    "pets.jsonl": lines(["cat", "cat", "dog", "dog", "dog"].map((expected) => ({ expected }))),
    "bills.jsonl": lines([0, 1].map(() => ({ expected: { total: 1, tax: 2 } }))),
    "tasks/pets.json": {
      category: "animals",
      prompt: "A cat or a dog?\nPet {{ id }}",
      dataset: "../pets.jsonl",
      checker: { type: "short_answer" },
    },
    "tasks/bills.json": {
      category: "money",
      prompt: "Bill {{ id }}",
      dataset: "../bills.jsonl",
      checker: { type: "json_fields" },
    },
  },
  ({ prompt }) => REPLIES[prompt.split("\n").at(-1)],
);
await space.cli();
const tables = space.at("runs", space.runs()[0], "report.html");

describe("a figure that stands for answers", NEEDS_BROWSER, () => {
  testEachWay("leads from each cause of misses, and from the guesses, to just those", ({ open, press }) =>
    open(misses, "#q=nothing", async (page) => {
      const wanted = {
        ...{ "1 wrong": ["wrong"], "2 unreadable": ["comma", "prose"], "1 right but invalid JSON": ["comma"] },
        ...{ "1 cut off": ["long"], "1 error": ["down"], "1 refused": ["declined"], 2: ["by-judge", "by-rule"] },
      };
      for (const [name, tasks] of Object.entries(wanted)) {
        await press(page.locator("#ranking").getByRole("link", { name, exact: true }));
        assert.deepEqual(await gridTasks(page), tasks, name);
      }
    }),
  );

  testEachWay("leads from the cells of labels, fields and categories", ({ open, press }) =>
    open(tables, "", async (page) => {
      const behind = async (section, row, column) => {
        const table = page.getByRole("region", { name: section }).getByRole("table");
        const at = (await table.locator("thead th").allTextContents()).indexOf(column);
        const cells = table.locator(`tbody tr:has(th:text-is("${row}")) > *`);
        await press(cells.nth(at).getByRole("link"));
        assert.ok(await isInSight(page.locator("#grid .cell")));
        return (await gridTasks(page)).join();
      };
      assert.equal(await behind("Labels in pets", "cat", "dog"), "pets/1");
      assert.equal(await page.locator("#particulars").textContent(), "pets, expected cat, answered dog");
      assert.equal(await behind("Labels in pets", "dog", "Other"), "pets/4");
      assert.equal(await behind("Labels in pets", "dog", "No answer"), "pets/3");
      assert.equal(await behind("Labels in pets", "dog", "Precision"), "pets/1,pets/2");
      assert.equal(await behind("Labels in pets", "dog", "Recall"), "pets/2,pets/3,pets/4");
      assert.equal(await behind("By category", "alpha", "animals (5)"), "pets/1,pets/3,pets/4");
      assert.equal(await behind("Fields", "tax", "alpha"), "bills/1");
      await press(button(page, "Clear"));
      assert.equal((await gridTasks(page)).length, 7);
    }),
  );

  testEachWay("has a way back, to the place where it was pressed", ({ open, press }) =>
    open(tables, "", async (page) => {
      const link = page.getByRole("region", { name: "Labels in pets" }).getByRole("link").first();
      await link.scrollIntoViewIfNeeded();
      const place = await page.evaluate("scrollY");
      await press(link);
      await page.goBack();
      await page.waitForFunction((y) => scrollY === y, place);
      assert.equal((await gridTasks(page)).length, 7);
    }),
  );

  testEachWay("a task that a link opened closes onto the tasks, and not the top", ({ open, press }) =>
    open(tables, "#task=pets/1", async (page) => {
      await press(button(page, "Close"));
      await page.waitForFunction(() => scrollY > 0 && !location.hash.includes("task="));
      assert.ok(await isInSight(page.locator("#grid .cell")));
    }),
  );

  testEachWay("a narrow interval among good models is wider than the mark of its rate", async ({ open }) => {
    const file = await pageOf(recordsOf("a", passing(950, 1000)), recordsOf("b", passing(930, 1000)));
    await open(file, "", async (page) => {
      const [, band, mark] = await page.$$eval(".interval i", (all) => all.map(({ offsetWidth }) => offsetWidth));
      assert.ok(band >= 2.5 * mark, `${band} and ${mark}`);
    });
  });
});

describe("guesses", NEEDS_BROWSER, () => {
  testEachWay("have a filter, and each says who decided it", ({ open, press }) =>
    open(misses, "", async (page) => {
      await choose(page, "outcome", "guessed");
      await press(page.locator("#grid button").first());
      assert.match(await page.locator(".verdict").innerText(), /Guessed: .* The judge wise decided\./);
      await press(button(page, "Next guessed verdict"));
      assert.match(await page.locator(".verdict").innerText(), /Guessed: .* No judge or person has checked it\./);
    }),
  );
});

describe("the search", NEEDS_BROWSER, () => {
  const found = async (page, query) => {
    await page.getByRole("searchbox").fill(query);
    return (await gridTasks(page)).join();
  };

  testEachWay("takes words in any order, and phrases across bold and either apostrophe", ({ open }) =>
    open(misses, "", async (page) => {
      for (const query of ["one it's", '"it\'s not the bigger"', "rule BIGGER"])
        assert.equal(await found(page, query), "by-rule", query);
      for (const query of ['"one it\'s"', "bigger wise"]) assert.equal(await found(page, query), "", query);
    }),
  );

  test("for a label that every prompt lists finds the rows that expect it or got it", () =>
    visit(tables, async (page) => {
      assert.equal(await found(page, "cat"), "pets/0,pets/1");
      assert.equal(await found(page, "pets fish"), "pets/4");
    }));
});

describe("an agent's answer", NEEDS_BROWSER, () => {
  const call = (name, cents) => ({ name, arguments: { cents } });
  const made = [call("look", 0), call("refund", 5), call("refund", 6), call("close", 7)];
  const asked = (...calls) => ({
    role: "assistant",
    content: "",
    tool_calls: calls.map((each) => ({ function: each })),
  });
  const result = (content) => ({ role: "tool", content });

  testEachWay(
    "shows calls, results and the end state, with the wrong and the missing calls marked",
    async ({ open }) => {
      const file = await pageOf(
        record("m", "t", "F", {
          tool_calls: made,
          transcript: [asked(made[0]), result("paid"), asked(made[1], made[2]), result("done"), result("done again")],
          state: { refunded: 11 },
          facts: { wrong_calls: [2, 3], missing_calls: ["notify({})"] },
        }),
      );
      await open(file, "#task=t", async (page) => {
        assert.deepEqual(await textsOf(page, ".call:has(mark) pre"), ['{"cents":6}', '{"cents":7}']);
        assert.ok(await isInSight(page.locator(".call mark")));
        const said = (await page.locator(".conversation").innerText()).replace(/\s+/g, " ");
        assert.match(
          said,
          /Result of look paid .* Result of refund done again .* missing notify\(\{\}\) End state \{"refunded":11\}$/,
        );
      });
    },
  );

  testEachWay("shows the rows in which a query differs, as text", async ({ open }) => {
    const rows = { columns: ["name", "owed"], missing: [["<b>Ann</b>", 0]], extra: [["Bo", null]] };
    await open(await pageOf(record("m", "t", "F", { read: "SELECT 1", facts: { rows } })), "#task=t", async (page) => {
      assert.deepEqual(await page.locator(".conversation tr").allInnerTexts(), [
        "\tname\towed",
        "missing\t<b>Ann</b>\t0",
        "extra\tBo\tNULL",
      ]);
    });
  });
});
