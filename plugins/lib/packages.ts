/** Packages that are loaded on first use, so that no command waits for one that it does not need. */

import { createRequire } from "node:module";
import memoize from "memoize";

const require = createRequire(import.meta.url);

export const lazyPackage = <Package>(name: string) => memoize((): Package => require(name));
