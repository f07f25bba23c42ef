/** Real browsers, from the variables CHROMIUM and FIREFOX or else from PATH. */
import fs from "node:fs";
import path from "node:path";

const findProgram = (...names) =>
  (process.env.PATH ?? "")
    .split(path.delimiter)
    .flatMap((folder) => names.map((name) => path.join(folder, name)))
    .find((file) => fs.existsSync(file));

export const CHROMIUM = process.env.CHROMIUM || findProgram("chromium", "chromium-browser", "google-chrome");
const FIREFOX = process.env.FIREFOX || findProgram("firefox-esr", "firefox");

/** Options for a test or suite, which then says why it is skipped. */
export const NEEDS_BROWSER = { skip: !CHROMIUM && "no browser: install chromium, or name one in CHROMIUM" };

export const NEEDS_FIREFOX = { skip: !FIREFOX && "no Firefox: install firefox-esr, or name one in FIREFOX" };

/** Playwright needs a Firefox of its own making, so Puppeteer drives this one. The caller closes it. */
export async function launchFirefox() {
  const { launch } = await import("puppeteer-core");
  return launch({ browser: "firefox", executablePath: FIREFOX });
}

/** The caller closes it. */
export async function launchBrowser() {
  const { chromium } = await import("playwright-core");
  const quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"];
  return chromium.launch({ executablePath: CHROMIUM, args: ["--disable-gpu", ...quiet] });
}

/**
 * Opens `url`, and collects in `problems` every console error, uncaught error, alert, and request for anything
 * but a page itself or what it asks of its own server. Such a request is never sent.
 */
export async function openPage(browser, url, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, ...options });
  page.setDefaultTimeout(15_000);
  const problems = [];
  const isOwn = (request) =>
    (request.isNavigationRequest() || request.resourceType() === "fetch") &&
    new URL(request.url()).host === new URL(url).host;
  await page.route("**/*", (route) => (isOwn(route.request()) ? route.continue() : route.abort()));
  page.on("request", (request) => isOwn(request) || problems.push(`request: ${request.url()}`));
  page.on("console", (message) => message.type() === "error" && problems.push(`console: ${message.text()}`));
  page.on("pageerror", (error) => problems.push(`uncaught: ${error.message}`));
  page.on("dialog", (dialog) => {
    problems.push(`alert: ${dialog.message()}`);
    dialog.dismiss();
  });
  await page.goto(url);
  return { page, problems };
}
