/** All runs: `list`, and the server that shows them. */

import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import {
  type Command,
  type Dict,
  describe,
  EXIT,
  getOrAdd,
  InputError,
  ignore,
  labelled,
  listRunFolders,
  listSome,
  memoize,
  money,
  networkCause,
  openRun,
  type Plugins,
  pageOfRun,
  parseJson,
  parseOptions,
  percent,
  renderPage,
  type Summary,
  sum,
  summarize,
  type Table,
  terminalTable,
} from "../eval.ts";

const hasEnded = (folder: string) => fs.existsSync(path.join(folder, "summary.json"));

/** A line about a run, from its stored summary if it has ended. One unreadable run hides no other. */
async function overviewOf(folder: string, plugins: Plugins) {
  const name = path.basename(folder);
  try {
    const stored = hasEnded(folder) && parseJson(fs.readFileSync(path.join(folder, "summary.json"), "utf8"));

    const { started_at, models, pick, spent_usd, incomplete, tasks } =
      (stored as Summary) || (await summarize(openRun(folder, ignore), plugins)).summary;
    const state = !hasEnded(folder) ? "unfinished" : incomplete ? "incomplete" : "complete";
    return { name, state, started_at, models, pick, spent_usd, tasks: tasks.length };
  } catch {
    return { name, state: "unreadable", started_at: "", models: [], pick: null, spent_usd: null, tasks: 0 };
  }
}

function runsTable(runs: Awaited<ReturnType<typeof overviewOf>>[]): Table {
  const rows = runs.map(({ name, state, models, tasks, pick, spent_usd }) => [
    name,
    state,
    listSome(
      models.map((model) => `${model.name} ${percent(model.pass_rate)}${model.simulated ? " (simulated)" : ""}`),
      4,
    ),
    String(tasks),
    String(sum(models.map(({ trials }) => trials))),
    pick ?? "none",
    money(spent_usd),
  ]);
  return { title: "Runs", head: ["Run", "State", "Models", "Tasks", "Trials", "Pick", "Spent"], rows };
}

function dashboardPage(runs: Awaited<ReturnType<typeof overviewOf>>[]): string {
  const history = new Map<string, Dict[]>();
  for (const { name: run, started_at, models } of runs) {
    for (const { name, simulated, pass_rate: rate, ci, incomplete } of models.filter((model) => model.ci)) {
      const label = `${run}: ${percent(rate)}${incomplete ? ", incomplete" : ""}`;
      const point = { day: started_at.slice(0, 10), rate, ci, incomplete, label };
      getOrAdd(history, labelled({ name, simulated }), () => []).push(point);
    }
  }
  const isLive = runs.some(({ state }) => state === "unfinished");
  return renderPage("report.html.njk", {
    title: "quillbench: all runs",
    runs: runsTable(runs.toReversed()),
    isLive,
    data: { history: [...history] },
  });
}

/** Serves pages made from runs, and never a file by a name that the request chose. */
function createDashboard(plugins: Plugins): http.Server {
  const endedOverview = memoize((folder: string) => overviewOf(folder, plugins));
  const pageFor = async (route: string) => {
    if (route === "/")
      return dashboardPage(
        await Promise.all(
          listRunFolders().map((folder) => (hasEnded(folder) ? endedOverview(folder) : overviewOf(folder, plugins))),
        ),
      );
    const folder = listRunFolders().find((each) => route === `/runs/${encodeURIComponent(path.basename(each))}`);
    if (!folder) return undefined;
    const report = path.join(folder, "report.html");
    if (hasEnded(folder) && fs.lstatSync(report, { throwIfNoEntry: false })?.isFile()) return fs.readFileSync(report);
    const run = openRun(folder, ignore);
    return pageOfRun(await summarize(run, plugins), { isLive: !hasEnded(folder) });
  };
  return http.createServer(async (request, response) => {
    const send = (status: number, body: string | Buffer) => {
      const type = `text/${status === 200 ? "html" : "plain"}; charset=utf-8`;
      response
        .writeHead(status, { "content-type": type, "cache-control": "no-store", "x-content-type-options": "nosniff" })
        .end(body);
    };
    // Another name for this address is a web page trying to read the reports by DNS rebinding.
    if (!/^(127\.0\.0\.1|localhost)(:\d+)?$/i.test(request.headers.host ?? "")) return send(403, "Unknown host.");
    if (request.method !== "GET" && request.method !== "HEAD") return send(405, "Only GET is served.");
    try {
      const page = await pageFor((request.url ?? "").split("?")[0]);
      send(page ? 200 : 404, page ?? "No such report.");
    } catch (error) {
      send(500, describe(error));
    }
  });
}

export const listCommand: Command["action"] = async (_, { json, limit = 20 }, { plugins, print }) => {
  const folders = listRunFolders().reverse();
  const runs = await Promise.all(
    folders.slice(0, parseOptions({ limit }, plugins).limit).map((folder) => overviewOf(folder, plugins)),
  );
  const note = folders.length > runs.length ? `The newest ${runs.length} of ${folders.length}.` : undefined;
  const text = runs.length > 0 ? terminalTable({ ...runsTable(runs), note }) : "No runs yet.";
  await print(`${json ? JSON.stringify(runs, null, 2) : text}\n`);
  return EXIT.done;
};

export const serveCommand: Command["action"] = async (_, { port = 8355 }, { plugins, print }) => {
  const server = createDashboard(plugins);
  try {
    await once(server.listen({ port, host: "127.0.0.1" }), "listening");
  } catch (error) {
    throw new InputError(`--port: cannot listen on ${port} (${networkCause(error)}). Choose another, up to 65535.`);
  }
  await print(`Dashboard: http://127.0.0.1:${(server.address() as { port: number }).port}/\n`);
  await once(server, "close");
  return EXIT.done;
};
