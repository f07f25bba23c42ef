/** What every reader of a dataset's file takes, gives and is held to. */

import type { Dict, Notify, Source } from "../../../eval.ts";
import { count, InputError, LIMITS, MB } from "../../../eval.ts";
import { lazyPackage } from "../packages.ts";

export const papaparse = lazyPackage<typeof import("papaparse")>("papaparse");

/** Packed and unpacked alike. */
export const DATASET_BYTES = 100 * MB;

/** What a task wants of a file. `wanted` holds the columns that it uses, by which a table's header is found. */
export interface Reading {
  wanted: Set<string>;
  notify: Notify;
  columns?: string[];
  sheet?: string;
}

export interface Dataset {
  rows: Source[];
  /** Of a sheet's rows: by column, the numbers that their cells show in another form. */
  numbers?: Map<Source, Dict>;
  /** Of a CSV or TSV file. */
  delimiter?: string;
  /** The likely cause, should the rows turn out to have faults. */
  suspicion?: string;
}

/** Rows are counted before they are kept, so that far too many are refused without filling the memory. */
export function rowCounter(file: string, rows = 0): () => void {
  return () => {
    if (++rows > LIMITS.tasks) {
      throw new InputError(`${file}: has more than the limit of ${count(LIMITS.tasks, "row")}`);
    }
  };
}

export const tooLargeUnpacked = (file: string) =>
  new InputError(`${file}: unpacks to more than the limit of ${DATASET_BYTES / MB} MB`);
