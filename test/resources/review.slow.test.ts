import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { after, test } from "node:test";
import { launchBrowser, NEEDS_BROWSER } from "../support/browser.ts";
import { serve } from "../support/dashboard.ts";
import { judged, numberIn, questions, replyTo, startReview } from "../support/reviewing.ts";
import { isJudge, scripted } from "../support/scripted.ts";
import { catalog, pingTasks, ROOT, readJsonLines } from "../support/workspace.ts";

let launched;
after(async () => (await launched)?.close());

/** At a phone's width. `problems` collects errors, alerts, and requests to any other server, which are never sent. */
async function open(t, url, besides) {
  launched ??= launchBrowser();
  const context = besides?.context() ?? (await (await launched).newContext({ viewport: { width: 390, height: 800 } }));
  const page = await context.newPage();
  t.after(() => context.close());
  const problems = [];
  await page.route(
    (address) => address.hostname !== "127.0.0.1",
    (route) => problems.push(route.request().url()) && route.abort(),
  );
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("dialog", (dialog) => problems.push(dialog.message()) && dialog.dismiss());
  await page.goto(url);
  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  return { page, problems, press, textOf: (selector) => page.locator(selector).innerText() };
}

const allSaved = (page) => page.getByText("Every verdict is saved").waitFor({ state: "attached" });
const overflowOf = (page) =>
  page.$$eval("html, main", (nodes) => Math.max(...nodes.map((node) => node.scrollWidth - node.clientWidth)));

test("40 answers are reviewed by keyboard, one is changed, and a restart finds them all", NEEDS_BROWSER, async (t) => {
  const space = await judged(t, questions(60));
  const first = await startReview(t, space);
  const { page, problems, press, textOf } = await open(t, first.url);
  assert.doesNotMatch(await page.locator("body").innerHTML(), /alpha|acme|own reason|"(was|sample|votes)"/);

  const seen = [];
  for (let place = 1; place <= 40; place++) {
    assert.equal(await textOf("h1"), `Answer ${place} of 40`);
    seen.push(numberIn(await textOf("#prompt")));
    await press(place % 4 === 0 ? "f" : "p");
  }
  assert.equal(await textOf("#outcome"), "You passed 30 and failed 10.");
  await press("p", "ArrowLeft", "ArrowLeft");
  assert.deepEqual(
    [await textOf("#criteria"), await textOf("#reference"), await textOf("#answer")],
    ["Is right", `fact ${seen[38]}`, `reply ${seen[38]}.`],
  );
  await press("n", ..."poor, off", "Enter", "f", "ArrowRight");
  await allSaved(page);
  await first.printed(/Before review/);
  first.child.kill("SIGKILL");

  await page.goto((await startReview(t, space)).url);
  assert.equal(await textOf("#outcome"), "You passed 29 and failed 11.");
  assert.deepEqual([await overflowOf(page), await page.locator("#card").isVisible()], [0, false]);
  await press("b", "b");
  assert.equal(await page.locator("#note").inputValue(), "poor, off");
  assert.equal(await page.locator("#fail").getAttribute("aria-pressed"), "true");
  const rows = await space.sheet();
  assert.deepEqual(
    rows.map(({ prompt, pass }) => [numberIn(prompt), pass]),
    seen.map((number, index) => [number, index % 4 === 3 || index === 38 ? "no" : "yes"]),
  );
  assert.deepEqual(problems, []);
});

test("a verdict given while the server is down is shown as unsaved, and saved later", NEEDS_BROWSER, async (t) => {
  const space = await judged(t, questions(5));
  const first = await startReview(t, space);
  const { page, press, textOf } = await open(t, first.url);
  first.child.kill("SIGKILL");
  await first.ended;
  await page.keyboard.down("p");
  await page.keyboard.down("p"); // Held, so it repeats.
  await press("Control+p", "ArrowRight", "f");
  assert.equal(await textOf("h1"), "Answer 3 of 5");
  await page.getByText("Not saved yet. The server has stopped.").waitFor();

  await startReview(t, space, "--port", new URL(first.url).port);
  await allSaved(page);
  assert.equal(await page.locator("#trouble").isVisible(), false);
  assert.deepEqual(
    readJsonLines(space.at("reviews.jsonl")).map(({ passed }) => passed),
    [true, false],
  );
});

test("an answer stays text, a long prompt unfolds, and its image is shown", NEEDS_BROWSER, async (t) => {
  const markup = `</script><img src=x onerror=alert(1)> ![a](https://example.test/a.png) **${"w".repeat(300)}**`;
  const image = fs.readFileSync(path.join(ROOT, "tasks/images/tickets-by-channel.png"));
  const prompt = `${"<b>context</b> ".repeat(200)}NEEDLE ${"more ".repeat(400)}question {{ n }}`;
  const files = { ...questions(1, { prompt, images: ["a.png"] }), "tasks/a.png": image };
  const space = await judged(t, files, { answer: (call) => (isJudge(call) ? replyTo(call) : markup) });
  const { url } = await startReview(t, space);
  const { page, problems, press, textOf } = await open(t, url);

  assert.equal(await textOf("#answer"), markup.replaceAll("**", ""));
  assert.match(await textOf("#prompt"), /^<b>context(?!.*NEEDLE).*question 1$/s);
  await press("u", "r");
  assert.equal(await textOf("#answer"), markup);
  assert.match(await textOf("#prompt"), /NEEDLE/);
  await page.waitForFunction("document.querySelector('#prompt img').naturalWidth > 0");
  await page.getByTitle("Enlarge").click();
  const widthOf = async (selector) => (await page.locator(selector).boundingBox()).width;
  assert.ok((await widthOf("#enlarged img")) > (await widthOf("#prompt img")));
  await press("p", "Escape");
  assert.equal(await textOf("h1"), "Answer 1 of 1");
  assert.deepEqual([await overflowOf(page), problems], [0, []]);
  assert.equal((await fetch(`${url}run.json`)).status, 404);
});

test("a page of another origin can neither write a review nor frame the page", NEEDS_BROWSER, async (t) => {
  const space = await judged(t, questions(2));
  const [{ url }, [{ id }]] = [await startReview(t, space), await space.sheet()];
  const other = http.createServer((_, response) => {
    response.writeHead(200, { "content-type": "text/html" }).end(`<iframe src="${url}"></iframe>`);
  });
  await once(other.listen(0, "127.0.0.1"), "listening");
  t.after(() => other.close());
  const { page } = await open(t, `http://127.0.0.1:${other.address().port}/`);
  const post = (mode) => {
    const request = { method: "POST", mode, headers: { "content-type": "application/json" } };
    const body = JSON.stringify({ id, passed: true });
    return page.evaluate(`fetch("${url}reviews", ${JSON.stringify({ ...request, body })}).then(() => {}, () => {})`);
  };

  await post("cors");
  await post("no-cors");
  assert.equal(await page.frameLocator("iframe").locator("#pass").count(), 0);
  assert.equal(fs.existsSync(space.at("reviews.jsonl")), false);
  await page.goto(url);
  await post("cors");
  assert.equal(readJsonLines(space.at("reviews.jsonl")).length, 1);
});

const marksIn = async (space, ...flags) =>
  (await space.sheet("--models", "alpha", ...flags)).map(({ pass, note }) => `${pass} ${note}`.trim());

test("an older tab overwrites neither the verdict nor the note of a newer one", NEEDS_BROWSER, async (t) => {
  const space = await judged(t, questions(3));
  const { url } = await startReview(t, space);
  const older = await open(t, url);
  const newer = await open(t, url, older.page);
  await newer.press("n", ..."off", "Enter", "f", "p");
  await allSaved(newer.page);
  await older.press("n", ..."fine", "Enter", "p");
  await older.page.getByText("Answer 1 was decided in another tab first").waitFor();
  await allSaved(older.page);
  assert.deepEqual(await marksIn(space), ["no off / fine", "yes", ""]);

  await older.press("b");
  assert.equal(await older.page.locator("#note").inputValue(), "off / fine");
  await older.press("p", "p");
  await allSaved(older.page);
  assert.equal(await older.textOf("h1"), "Answer 3 of 3");
  assert.deepEqual([await marksIn(space), older.problems], [["yes off / fine", "yes", ""], []]);
});

test("what waits for a killed server is saved by one on another port, with another count", NEEDS_BROWSER, async (t) => {
  const space = await judged(t, questions(30));
  const first = await startReview(t, space, "--count", "6");
  const old = await open(t, first.url);
  await old.press("n", ..."hm", "Enter");
  await allSaved(old.page);
  first.child.kill("SIGKILL");
  await first.ended;
  assert.equal((await marksIn(space, "--count", "6"))[0], "hm");
  await old.press("f", "p", "p", "p");
  const long = "ж;= ".repeat(490).trim();
  await old.page.locator("#note").fill(long);
  await old.page.getByText("Not saved yet.").waitFor();
  await old.page.close();

  const second = await startReview(t, space, "--count", "2");
  const { page, problems } = await open(t, second.url, old.page);
  await page.getByText("All reviewed").waitFor();
  assert.deepEqual(await marksIn(space, "--count", "6"), ["no hm", "yes", "yes", "yes", long, ""]);
  assert.deepEqual([await page.context().cookies(), problems], [[], []]);
});

test("a double click decides once, a verdict can be undone, and a restart goes on", NEEDS_BROWSER, async (t) => {
  const space = await judged(t, questions(60));
  const first = await startReview(t, space, "--count", "50");
  const { page, press, textOf } = await open(t, first.url);
  await page.locator("#pass").dblclick();
  assert.equal(await textOf("h1"), "Answer 2 of 50");
  await press("f", "p", "b", "b", "z");
  await allSaved(page);
  first.child.kill("SIGKILL");
  assert.deepEqual((await marksIn(space)).slice(0, 4), ["yes", "", "yes", ""]);

  await page.goto((await startReview(t, space)).url);
  assert.equal(await textOf("h1"), "Answer 2 of 50");
  await press("p");
  assert.equal(await textOf("h1"), "Answer 4 of 50");
  await allSaved(page);
  const { decision, warnings } = await space.shown();
  assert.match(decision + warnings, /47 of the 50 reviews of alpha remain/);
});

test("the last screen has the rate and the report, and steps through disagreements", NEEDS_BROWSER, async (t) => {
  const space = await judged(t, questions(10));
  const { url } = await startReview(t, space);
  const { page, problems, press, textOf } = await open(t, url);
  assert.deepEqual([(await fetch(`${url}outcome`)).status, (await fetch(`${url}report`)).status], [404, 404]);
  await press(..."p".repeat(10));
  await page.getByText("alpha passes 100% (95% interval 72.2% to 100%).").waitFor();
  const report = await page.getByRole("link", { name: "Open the report" }).getAttribute("href");
  assert.match(await (await fetch(new URL(report, url))).text(), /Judges against the reviews/);

  await page.getByText("Step through 2 disagreements").click();
  const seen = [];
  for (const key of ["f", "ArrowRight"]) {
    assert.match(await textOf("#difference"), /^The judge failed it\. .*The judge's own reason/);
    seen.push(numberIn(await textOf("#prompt")));
    await press(key);
  }
  await page.getByText("Step through 1 disagreement").waitFor();
  assert.deepEqual([seen.sort(), problems], [[10, 5], []]);
});

test("under serve, an overrule says what else it turned, and is undone", NEEDS_BROWSER, async (t) => {
  const space = await scripted(t, { "models.json": catalog("alpha", "beta"), ...pingTasks(1) }, () => "ping");
  await space.run();
  const { page, problems } = await open(t, `${(await serve(t, space)).url}runs/${space.runs()[0]}#task=t01`);
  const rates = async () => JSON.parse((await space.run("show", "--json")).stdout).models.map(({ passed }) => passed);
  await page.getByRole("button", { name: "Overrule" }).first().click();
  await page.getByLabel("Reason").fill("It will do.");
  await page.keyboard.press("Enter");
  await page.getByText("This also turned the same answer of beta on t01, trial 1.").waitFor();
  assert.deepEqual(await rates(), [1, 1]);
  await page.getByRole("button", { name: "Undo the review" }).first().click();
  await page.getByText("A person overruled").first().waitFor({ state: "detached" });
  assert.deepEqual([await rates(), problems], [[0, 0], []]);
});
