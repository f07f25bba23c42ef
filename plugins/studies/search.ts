/** The search in the reports: how far each model got, why it stopped, and what that saved. */

import { sum } from "d3-array";
import { unique } from "radashi";
import type { Ranked, Run, Study, Table, TableCell } from "../../eval.ts";
import { count, isPresent, listSome, money, sumKnown, tidy } from "../../eval.ts";
import { pickIn } from "../lib/decision.ts";
import { appliesTo, describeRequirement, furtherKeyOf } from "../lib/requirements.ts";
import type { RuledOut, SearchInfo } from "../lib/runs/origins.ts";
import { withCommas } from "../lib/wording.ts";

type Searched = SearchInfo["models"][number];

declare module "../../eval.ts" {
  interface ModelSummary {
    ruled_out?: RuledOut;
  }
  interface Summary {
    search?: {
      /** Of the run's answers and judgements, reused ones too, and about what a full run's would be. */
      cost_usd: number | null;
      full_run_usd: number | null;
      open: string[];
      undecided: string[];
      /** From the rest of the likeliest pick alone, to the rest of every open model. */
      to_finish_usd: [number, number] | null;
    };
  }
}

const UNDECIDED = {
  errors: "it has errors",
  "keeps failing": "its calls keep failing",
  "cost unknown": "its cost is unknown",
  "cannot be served": "it cannot be served",
};

function describeRuledOut({ requirement, is_below, passed, of }: RuledOut, run: Run): string {
  const tasks = run.tasks.filter((task) => appliesTo(requirement, task));
  const wanted = describeRequirement(requirement);
  const verdict = is_below ? `misses ${wanted}` : `${wanted} cannot be proven on ${count(tasks.length, "task")}`;
  return requirement.withinS || requirement.category
    ? `${verdict} (${withCommas(Math.round(passed))} of ${withCommas(of)} so far)`
    : verdict;
}

function explain({ model, tally }: Ranked, { reason, answered, ruled_out }: Searched, isPick: boolean): TableCell {
  if (isPick) return { text: "the pick", tone: "good" };
  if (model.stopped_early === "cannot be served") return model.stopped_early;
  if (model.stopped_early && ruled_out) return describeRuledOut(ruled_out, tally.run);
  if (reason) return `undecided: ${UNDECIDED[reason]}`;
  if (model.stopped_early === "costs more" && answered === 0) return "costs more, by its list price";
  if (model.stopped_early) return model.stopped_early === "cannot clear" ? "cannot be proven" : model.stopped_early;
  return model.missing === 0 ? "answered every task" : "still open";
}

/** In trials. An error that asking again may mend is neither a pass nor a miss. */
function describePasses({ model, tally }: Ranked): string {
  const tried = sum([...tally.cells.values()], (cell) => cell.scored - tally.openErrorsIn(cell));
  return tried > 0 ? `${withCommas(model.passed)} of ${withCommas(tried)}` : "–";
}

function finishingCost(open: Searched[]): [number, number] | null {
  const rests = open.map(({ rest_usd }) => rest_usd).filter(isPresent);
  return rests.length > 0 ? [open.find(({ leads }) => leads)?.rest_usd ?? Math.min(...rests), tidy(sum(rests))] : null;
}

function describeOpen(open: Searched[], toFinish: [number, number] | null): string {
  const leader = open.find(({ leads }) => leads);
  return [
    `The search is unfinished. Still open: ${listSome(
      open.map(({ name }) => name),
      15,
    )}.`,
    leader && `The likeliest pick so far is ${leader.name}.`,
    toFinish && `Finishing would cost about ${unique(toFinish.map(money)).join(" to ")}.`,
  ]
    .filter(Boolean)
    .join(" ");
}

export const studySearch = ({ tasks, info: { search } }: Run): Study | undefined =>
  search && {
    conclude(ranking, report) {
      const pick = pickIn(ranking, report);
      const rows = ranking
        .flatMap((ranked) =>
          search.models.filter(({ name }) => name === ranked.model.name).map((searched) => ({ ranked, searched })),
        )
        .sort(
          (a, b) => Number(b.ranked === pick) - Number(a.ranked === pick) || b.searched.answered - a.searched.answered,
        );
      const costOf = ({ model }: Ranked) => sumKnown([model.cost_usd, model.judge_cost_usd]);
      const open = search.models.filter(({ state }) => state === "open");
      const fields = {
        cost_usd: sumKnown(ranking.map(costOf)),
        full_run_usd: sumKnown(search.models.map(({ full_usd }) => full_usd)),
        open: open.map(({ name }) => name),
        undecided: search.models.filter(({ reason }) => reason).map(({ name }) => name),
        to_finish_usd: finishingCost(open),
      };
      const table: Table = {
        title: "The search",
        isBrief: true,
        place: "text", // The page has it in its ranking.
        note: `Its answers cost ${money(fields.cost_usd)}; a full run would cost about ${money(fields.full_run_usd)}. A stopped model got hard tasks early, so its passes are no score.`,
        head: ["Model", "Tasks answered", "Passed", "Cost", "Outcome"],
        rows: rows.map(({ ranked, searched }) => [
          searched.name,
          {
            text: `${withCommas(searched.answered)} of ${withCommas(tasks.length)}`,
            share: searched.answered / tasks.length,
          },
          describePasses(ranked),
          ranked.model.trials > 0 ? money(costOf(ranked)) : "$0",
          explain(ranked, searched, ranked === pick),
        ]),
      };
      const warnings = open.length > 0 ? [describeOpen(open, fields.to_finish_usd)] : [];
      if (report.summary.bar !== search.bar || furtherKeyOf(report.run) !== search.further)
        warnings.push("The search was for other requirements. Run pick again with these.");
      const models = ranking.map(({ model }) => ({
        ruled_out: model.stopped_early && search.models.find(({ name }) => name === model.name)?.ruled_out,
      }));
      return { fields: { search: fields }, models, tables: [table], warnings, view: { searched: table } };
    },
  };
