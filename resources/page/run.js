/** A run's page. */
import "./report.js";
import "./task.js";
import { start } from "./sections.js";

start();
