/** Options as they are typed, over the defaults under `quillbench` in the workspace's package.json. */

import { camel, pick, shake } from "radashi";
import { z } from "zod";
import type { Command, Dict, Plugins, Run, Source, SummaryOptions } from "../../eval.ts";
import { AnyDict, collect, isFile, parseJsonSource, readText, strict, validate, within } from "../../eval.ts";
import { requirementOptionsIn } from "./requirements.ts";

const MANIFEST = "package.json";

/** A blank is no 0. The schema refuses what is not a number. */
const toRate = (typed: string) => Number(typed.trim() || Number.NaN);

/** `bar` may be a list of rates and of texts such as "safety=0.95", as --bar is repeated. */
function withBarsApart(options: Dict): Dict {
  if (!Array.isArray(options.bar) && typeof options.bar !== "string") return options;
  const given = [options.bar].flat().map((bar) => /^(?:(.+)=)?(.*)$/s.exec(String(bar)) ?? []);
  const bars = given.flatMap(([, category, rate]) => (category ? [[category.trim(), toRate(rate)]] : []));
  const bar = given.findLast(([, category]) => !category)?.[2];
  const byCategory = bars.length > 0 ? { ...(options.bars as Dict), ...Object.fromEntries(bars) } : options.bars;
  return shake({ ...options, bar: bar === undefined ? undefined : toRate(bar), bars: byCategory });
}

/** A flag's name in the library: `--max-cost` is `maxCost`, and `--no-cache` is `cache`. */
export function keyOf([syntax]: Command["flags"][number]): string {
  return camel(String(syntax.match(/--[\w-]+/g)?.at(-1)).replace(/^--(no-)?/, ""));
}

export function readManifest(): Source {
  const source = isFile(MANIFEST)
    ? parseJsonSource(readText(MANIFEST), MANIFEST)
    : { value: {}, place: () => MANIFEST };
  const { quillbench = {} } = validate(z.object({ quillbench: AnyDict.optional() }), source);
  return within(source, ["quillbench"], withBarsApart(quillbench));
}

/** Those of a run are validated here, and any other command validates its own. */
function readDefaults({ optionKeys, commands }: Plugins): Dict {
  const flags = Object.values(commands).flatMap((command) => command.flags.map((flag) => [keyOf(flag), z.unknown()]));
  return validate(strict({ ...Object.fromEntries(flags), ...optionKeys }).partial(), readManifest());
}

/** A resumed run has its own options already. The user's plug-ins are always loaded, so they are no default. */
export function withDefaults(typed: Dict, plugins: Plugins, takes: (key: string) => boolean): Dict {
  const [given, all] = [withBarsApart(typed), readDefaults(plugins)];
  if (given.resume || given.rerunErrored) return given;
  const defaults: Dict = pick(all, (_, key) => key !== "plugins" && takes(key === "bars" ? "bar" : key));
  // A usual gate waits for a run that has something to compare with.
  for (const [gate, needed] of [
    ["maxCostIncrease", "baseline"],
    ["failOnSwitch", "current"],
  ]) {
    if (!(given[needed] ?? all[needed])) delete defaults[gate];
  }
  const bars = defaults.bars && given.bars ? { ...defaults.bars, ...given.bars } : undefined;
  return { ...defaults, ...given, ...(bars && { bars }) };
}

/** A stored run keeps the requirements that it was made for, and takes those that it lacks from the defaults. */
export function withDefaultRequirements(run: Run, _: SummaryOptions, plugins: Plugins): Run {
  const defaults = requirementOptionsIn(collect([], () => readDefaults(plugins)));
  // A search stopped its models for its own requirements.
  if (Object.keys(defaults).length === 0 || run.info.search) return run;
  return { ...run, info: { ...run.info, options: { ...defaults, ...run.info.options } } };
}
