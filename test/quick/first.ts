import { runHalf } from "./halves.ts";

await runHalf(0);
