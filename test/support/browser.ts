/** Real Chromium, from the CHROMIUM variable or else from PATH. */
import fs from "node:fs";
import path from "node:path";

const NAMES = ["chromium", "chromium-browser", "google-chrome"];
const candidates = (process.env.PATH ?? "")
  .split(path.delimiter)
  .flatMap((folder) => NAMES.map((name) => path.join(folder, name)));

export const CHROMIUM = process.env.CHROMIUM || candidates.find((file) => fs.existsSync(file));

/** Options for a test or suite, which then says why it is skipped. */
export const NEEDS_BROWSER = { skip: !CHROMIUM && "no browser: install chromium, or name one in CHROMIUM" };

/** The caller closes it. */
export async function launchBrowser() {
  const { chromium } = await import("playwright-core");
  const quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"];
  return chromium.launch({ executablePath: CHROMIUM, args: ["--disable-gpu", ...quiet] });
}

/**
 * Opens `url`, and collects in `problems` every console error, uncaught error, alert, and request for anything
 * but a page itself. Such a request is never sent.
 */
export async function openPage(browser, url, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, ...options });
  const problems = [];
  const isOwn = (request) => request.isNavigationRequest() && new URL(request.url()).host === new URL(url).host;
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
