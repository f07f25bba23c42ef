/** The checkers of what an agent does: its calls, its JavaScript and its SQL. */

import { mapValues } from "radashi";
import type { Plugin } from "../../../eval.ts";
import { HARNESS } from "../../../eval.ts";
import { withSharedKeys } from "../../lib/shared-keys.ts";
import { jsTests } from "./js-tests.ts";
import { findDatabases, sql } from "./sql.ts";
import { markingCalls, toolCalls } from "./tool-calls.ts";

const OWN = {
  tool_called: markingCalls(HARNESS.checkers.tool_called),
  tool_not_called: markingCalls(HARNESS.checkers.tool_not_called),
  tool_calls: toolCalls,
  js_tests: jsTests,
  sql,
};

export const agentCheckers: Plugin = { checkers: mapValues(OWN, withSharedKeys), taskSteps: [findDatabases] };
