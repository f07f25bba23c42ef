/** What a search and a rescore leave in run.json. */

import type { TrialRecord } from "../../../eval.ts";
import type { Requirement } from "../requirements.ts";

/** Where a model stood when its search ended. */
export interface SearchState {
  state: "pick" | "open" | "cannot clear" | "costs more" | "undecided" | "complete";
  /** Why it is undecided. */
  reason?: "errors" | "keeps failing" | "cost unknown" | "cannot be served";
  /** It is the likeliest pick so far. */
  leads: boolean;
  answered: number;
}

/** The requirement that put a model out, and the model's passes on those of its tasks that it answered. */
export interface RuledOut {
  requirement: Requirement;
  /** If not, its rate may be above the bar, but by too little to be proven on these tasks. */
  is_below: boolean;
  passed: number;
  of: number;
}

/** Costs include judges. */
export interface SearchInfo {
  bar: number;
  /** Of its other requirements, if it had any. */
  further?: string;
  models: (SearchState & { name: string; ruled_out?: RuledOut; full_usd: number | null; rest_usd: number | null })[];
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
