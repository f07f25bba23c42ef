/** The parts that a run's page and the leaderboard's share. Lists come before sorting, which reads their text. */
import "./tables.js";
import "./sorting.js";
import "./trade-off.js";
import "./grid.js";
