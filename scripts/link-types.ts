/** Writes the package's entry for types. tsc drops imports of values, and with them what plug-ins add to the types. */

import fs from "node:fs";

const names = fs.readdirSync("dist", { recursive: true, encoding: "utf8" }).sort();
const imports = names
  .filter((name) => name.endsWith(".d.ts") && /^declare module/m.test(fs.readFileSync(`dist/${name}`, "utf8")))
  .map((name) => `import "./${name.replaceAll("\\", "/").replace(/d\.ts$/, "js")}";`);
const lines = ['/// <reference types="node" />', ...imports, 'export * from "./plugins/library.js";'];
fs.writeFileSync("dist/types.d.ts", `${lines.join("\n")}\n`);
