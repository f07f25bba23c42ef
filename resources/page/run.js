/** A run's page. */
import "./report.js";
import "./task.js";
import "./lost.js";
import { start } from "./sections.js";

start();
