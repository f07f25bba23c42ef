/** What a search and a rescore leave in run.json. */

import type { TrialRecord } from "../../../eval.ts";

/** Where a model stood when its search ended. */
export interface SearchState {
  state: "pick" | "open" | "cannot clear" | "costs more" | "undecided" | "complete";
  /** Why it is undecided. */
  reason?: "errors" | "keeps failing" | "cost unknown";
  /** It is the likeliest pick so far. */
  leads: boolean;
  answered: number;
}

/** Costs include judges. */
export interface SearchInfo {
  bar: number;
  models: (SearchState & { name: string; full_usd: number | null; rest_usd: number | null })[];
}

export interface Change extends Pick<TrialRecord, "task" | "model" | "trial"> {
  was: boolean | null;
  now: boolean | null;
  was_status: string;
  now_status: string;
  detail: string | null;
}

declare module "../../../eval.ts" {
  interface RunOptions {
    pick?: boolean;
  }
  interface RunInfo {
    search?: SearchInfo;
    changes?: Change[];
  }
}
