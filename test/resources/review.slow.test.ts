import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { after, test } from "node:test";
import { launchBrowser, NEEDS_BROWSER } from "../support/browser.ts";
import { judged, numberIn, questions, replyTo, startReview } from "../support/reviewing.ts";
import { isJudge } from "../support/scripted.ts";
import { ROOT, readJsonLines } from "../support/workspace.ts";

let launched;
after(async () => (await launched)?.close());

/** At a phone's width. `problems` collects errors, alerts, and requests to any other server, which are never sent. */
async function open(t, url) {
  launched ??= launchBrowser();
  const page = await (await launched).newPage({ viewport: { width: 390, height: 800 } });
  t.after(() => page.close());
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
