/** A run's page as the dashboard serves it: it follows the run, and its verdicts can be overruled. */
import "./overrule.js";
import "../page/report.js";
import "../page/task.js";
import "../page/lost.js";
import { readDataAgain } from "../page/data.js";
import { start } from "../page/sections.js";
import { onNewData } from "./live.js";

onNewData.push(readDataAgain);
start();
