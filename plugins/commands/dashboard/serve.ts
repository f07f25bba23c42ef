/** The `serve` command. It gives pages made from runs, and never a file by a name that the request chose. */

import { once } from "node:events";
import path from "node:path";
import { noop } from "radashi";
import { z } from "zod";
import type { Command, Dict, Plugins } from "../../../eval.ts";
import { hash, InputError, PROGRAM, quote, renderPage, reportPage, Text, validate } from "../../../eval.ts";
import { overrule } from "../../lib/reviews/overrule.ts";
import { listRunFolders, openRun } from "../../lib/runs/folders.ts";
import { type Site, startServer } from "../../lib/server.ts";
import { runsTable } from "./list.ts";
import { type Overview, overviewsOf, reportOn, resumerOf } from "./overviews.ts";
import { trendsOf } from "./trends.ts";

const routeOf = (name: string) => `/runs/${encodeURIComponent(name)}`;

function dashboardPage(runs: Overview[], version: string): string {
  const newestFirst = runs.toReversed();
  const view = { runs: newestFirst, table: runsTable(newestFirst), ...trendsOf(runs), version };
  return renderPage("resources/dashboard/index.html.njk", view);
}

/** What a run's page says of a run that is not over. */
function describeState({ name, state }: Overview, runs: Overview[]) {
  if (state === "running") return { isRunning: true, notice: "This run is in progress. The page follows it." };
  if (state === "stopped") {
    return { notice: `This run stopped before its end. To finish it, run \`${PROGRAM} --resume ${name}\`.` };
  }
  const resumer = state === "resumed" && resumerOf(name, runs);
  return resumer ? { notice: `This run was resumed as ${resumer.name}.`, next: routeOf(resumer.name) } : {};
}

/** Each page has a version at its own address plus `/version`, by which it learns that there is more to show. */
async function read(route: string, plugins: Plugins): Promise<Awaited<ReturnType<Site["read"]>>> {
  const folders = listRunFolders();
  const page = route.replace(/\/version$/, "") || "/";
  const index = folders.findIndex((folder) => page === routeOf(path.basename(folder)));
  if (page !== "/" && index < 0) return undefined;
  // Only a later run can have resumed this one.
  const { runs, stamps } = await overviewsOf(folders.slice(Math.max(0, index)), plugins);
  const version = hash(page === "/" ? stamps : [stamps[0], runs[0].state]);
  if (page !== route) return { type: "text/plain; charset=utf-8", body: version };
  if (page === "/") return dashboardPage(runs, version);
  const served = { entry: "dashboard/run.js", version, ...describeState(runs[0], runs) };
  return reportPage(await reportOn(openRun(folders[index], noop), plugins), { served });
}

const OverruleSchema = z.object({
  run: z.string(),
  model: z.string(),
  task: z.string(),
  trial: z.int(),
  timestamp: z.string().optional(),
  /** Null undoes it, and needs no reason. */
  passed: z.boolean().nullable(),
  note: Text.optional(),
});

function overruleVerdict(body: Dict) {
  const { run, passed, note, ...trial } = validate(OverruleSchema, { value: body, place: () => "the overruling" });
  if (passed !== null && !note) throw new InputError("the overruling needs a reason");
  const folder = listRunFolders().find((each) => path.basename(each) === run);
  if (!folder) throw new InputError(`no run ${quote(run)}`);
  return overrule(openRun(folder, noop), trial, passed, note);
}

export const serveCommand: Command["action"] = async (_, { port = 8355 }, { plugins, print }) => {
  const site = { read: (route: string) => read(route, plugins), writes: { "/overrule": overruleVerdict } };
  const { server, url } = await startServer(site, port);
  await print(`Dashboard: ${url}\n`);
  await once(server, "close");
};
