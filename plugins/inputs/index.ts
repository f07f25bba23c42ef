/** The ways to give tasks and models. */

import type { Plugin } from "../../eval.ts";
import { displayPath, Text } from "../../eval.ts";
import { attachments } from "./attachments.ts";
import { conversations } from "./conversations.ts";
import { datasets } from "./datasets/index.ts";
import { mcp } from "./mcp/index.ts";
import { textFiles } from "./text-files.ts";
import { typedNumbers } from "./typed-numbers.ts";
import { variants } from "./variants.ts";

declare module "../../eval.ts" {
  interface RunOptions {
    benchmark?: string;
  }
}

export const benchmarkFiles: Plugin = {
  optionKeys: { benchmark: Text },
  workspaceSteps: [
    async (workspace) => {
      const { benchmark } = workspace.options;
      if (!benchmark) return workspace;
      return (await import("./benchmark-file.ts")).useBenchmarkFile(workspace, displayPath(benchmark));
    },
  ],
};

/** A task passes through these from the first to the last. */
export const INPUTS: Plugin[] = [
  // Before the rows are filled in, so that a file's text is a template and no row can name a file.
  textFiles,
  datasets,
  // These take one row's task.
  variants,
  attachments,
  // It holds the conversations of the tasks that have a server, and leaves the others to the next.
  mcp,
  conversations,
  // Last, once the checker is whole.
  typedNumbers,
];
