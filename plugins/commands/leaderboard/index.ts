/** The `leaderboard` command. The board in git is the record, and runs are only where new results come from. */

import path from "node:path";
import { getOrInsertComputed } from "radashi";
import type { Command, Dict, Notify, Run, Terminal } from "../../../eval.ts";
import { collect, InputError, isPresent, printable, terminalTable } from "../../../eval.ts";
import { runOptionsIn } from "../../lib/plans.ts";
import { checkRequirements, requirementOptionsIn } from "../../lib/requirements.ts";
import { isRunFolder, listRunFolders } from "../../lib/runs/folders.ts";
import { findAnyRun } from "../../lib/runs/results-files.ts";
import { carryModels, carrySettings, readOldBoard } from "./carry.ts";
import { drawBoard } from "./drawing.ts";
import { checkIsFree, inTurn } from "./folder.ts";
import { followToday } from "./follow.ts";
import { addRuns, type Reason } from "./intake.ts";
import { advise, describeChanges, describeLeftOut, takeStock } from "./news.ts";
import { reportOnBoard } from "./report.ts";
import { removeRows, rowsOf } from "./rows.ts";
import { giveSource, isSource, listTasks, sourceOfRuns } from "./source.ts";
import { readBoard, recordOf, writeBoard } from "./store.ts";
import { findPlugins, loadToday, withoutUnusedOptional } from "./today.ts";

/** The runs named, or else all of the workspace's that can be opened. */
function openRuns(names: string[], notify: Notify): Run[] {
  if (names.length > 0) return names.map((name) => findAnyRun(name, notify));
  const faults: string[] = [];
  const runs = listRunFolders().map((folder) => collect(faults, () => findAnyRun(folder, notify)));
  for (const fault of faults) notify(`Left out a run that cannot be opened: ${fault}`);
  return runs.filter(isPresent);
}

/** The stored board or a new one, the runs to add to it, and today's tasks and models. */
async function openBoard(folder: string, operands: string[], namedPlugins: string[], terminal: Terminal) {
  const { plugins: builtIns, notify } = terminal;
  const board = readBoard(folder);
  const isNew = board.settings.size === 0;
  const old = isNew ? readOldBoard(folder) : undefined;
  const exists = !isNew || old !== undefined || board.models.length > 0;
  if (!exists) checkIsFree(folder);

  const names = operands.filter((operand) => !isSource(operand));
  const runs = openRuns(names, notify);
  const users = [...board.models, ...runs.map(({ info }) => info.options)];
  const plugins = [...(await findPlugins(users, builtIns)), ...namedPlugins];
  giveSource(board, operands.filter(isSource));
  if (old) await carrySettings(old, board, runs, plugins, builtIns);
  const source = isNew && !old && !board.source && sourceOfRuns(runs);
  if (source) board.set({ source });
  if (!board.source) {
    const takesTasksOf = ({ locations }: Run) => isNew || !isRunFolder(locations[0]);
    for (const { tasks, info } of runs.filter(takesTasksOf)) listTasks(board, tasks, info.started_at);
  }
  const today = await loadToday(board, runs, plugins, builtIns, notify);
  for (const model of old ? carryModels(old, runs, today) : []) board.add(model);
  return { board, exists, runs, areNamed: names.length > 0, today };
}

async function publish(folder: string, operands: string[], { remove = [], ...flags }: Dict, terminal: Terminal) {
  const { notify, print } = terminal;
  const { plugins = [], ...options } = runOptionsIn(flags, terminal.plugins);
  const { board, exists, runs, areNamed, today } = await openBoard(folder, operands, plugins, terminal);
  checkRequirements({ bars: options.bars }, today.tasks, []);
  board.require(requirementOptionsIn(options));
  const formerNames = followToday(board, today);
  const before = takeStock(folder, rowsOf(board, withoutUnusedOptional(today, board)), formerNames);

  const leftOut = new Map<Reason, Set<string>>();
  const leaveOut = (reason: Reason, name: string) => getOrInsertComputed(leftOut, reason, () => new Set()).add(name);
  await addRuns(runs, { board, folder, today, areNamed, notify, leaveOut });
  if (!exists && board.models.length === 0) {
    const cause = "no run has a result for a leaderboard. Simulated models are left out, so run a real one first.";
    throw new InputError([cause, ...describeLeftOut(leftOut)]);
  }
  const removed = removeRows(board, remove as string[], today);

  const counted = withoutUnusedOptional(today, board);
  const rows = rowsOf(board, counted);
  const report = await reportOnBoard(rows, counted, board);
  const changes = describeChanges(report.summary, rows, removed, before);
  const hasChanged = writeBoard(folder, new Map([...recordOf(board), ...drawBoard(report, rows)]));
  for (const note of [...describeLeftOut(leftOut), ...advise(rows, counted, report, board.source)]) notify(note);
  const news = changes.length > 0 ? changes : [hasChanged ? "No rate or cost changed." : "Nothing changed."];
  const parts = [printable(report.summary.decision), terminalTable(report.ranking()), news.map(printable).join("\n")];
  await print(`${parts.join("\n\n")}\nLeaderboard: ${printable(path.join(folder, "README.md"))}\n`);
}

export const leaderboardCommand: Command["action"] = (operands, { out = "leaderboard", ...flags }, terminal) =>
  inTurn(String(out), terminal.notify, () => publish(String(out), operands, flags, terminal));
