/** How many pages a PDF has, which decides what it costs to send. */

import fs from "node:fs";
import zlib from "node:zlib";
import { max } from "d3-array";
import memoize from "memoize";
import { tryit } from "radashi";
import { MB } from "../../../eval.ts";

const inflate = tryit((bytes: Buffer) => zlib.inflateSync(bytes, { maxOutputLength: 16 * MB }).toString("latin1"));

/** An encrypted file may hide its pages, and is then taken to have one for each 50 kB. */
function readPages(file: string): number {
  const bytes = fs.readFileSync(file);
  const plain = bytes.toString("latin1");
  const packed = Array.from(
    plain.matchAll(/\/ObjStm\b.{0,500}?stream\r?\n/gs),
    ({ 0: head, index }) => inflate(bytes.subarray(index + head.length))[1] ?? "",
  );
  const objects = [plain, ...packed].join("\n");
  // An edited file also keeps its pages' earlier versions, so the page tree's own count comes first.
  const trees = objects.matchAll(/\/Type\s*\/Pages\b[^>]*?\/Count\s+(\d+)|\/Count\s+(\d+)[^>]*?\/Type\s*\/Pages\b/g);
  const listed = max(trees, ([, after, before]) => Number(after ?? before));
  return listed || objects.match(/\/Type\s*\/Page\b/g)?.length || Math.ceil(bytes.length / 50_000);
}

export const countPages = memoize(readPages, { cacheKey: ([file]) => `${file} ${fs.statSync(file).ctimeMs}` });
