/** Several plug-ins as one. */

import { mapValues } from "radashi";
import type { Plugin, Plugins } from "../../eval.ts";

/** Steps are kept in order, and a later name replaces an earlier one. */
export function joinPlugins(first: Plugins, more: Plugin[]): Plugins {
  return mapValues(first, (own, hook) => {
    const added = more.flatMap((plugin): unknown => plugin[hook] ?? []);
    // Without a prototype, a name such as "constructor" is as unknown as any other.
    return Array.isArray(own) ? [...own, ...added] : Object.assign(Object.create(null), own, ...added);
  });
}
