/** The leaderboard's page. */
import "./report.js";
import { start } from "./sections.js";

start();
