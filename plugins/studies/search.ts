/** The search in the reports: how far each model got, why it stopped, and what that saved. */

import { sum } from "d3-array";
import { unique } from "radashi";
import type { Ranked, Run, Study, Table, TableCell } from "../../eval.ts";
import { isPresent, listSome, money, percent, sumKnown, tidy, withCommas } from "../../eval.ts";
import { pickIn } from "../lib/decision.ts";
import type { SearchInfo } from "../lib/runs/origins.ts";

type Searched = SearchInfo["models"][number];

declare module "../../eval.ts" {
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
};

function explain({ model }: Ranked, { state, reason, answered }: Searched, isPick: boolean): TableCell {
  if (isPick) return { text: "the pick", tone: "good" };
  if (reason) return `undecided: ${UNDECIDED[reason]}`;
  if (model.stopped_early === "costs more" && answered === 0) return "costs more, by its list price";
  if (model.stopped_early) return model.stopped_early;
  return state === "complete" || state === "pick" ? "answered every task" : "still open";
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
      const [pick, { bar }] = [pickIn(ranking, report), report.summary];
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
        note: `Its answers cost ${money(fields.cost_usd)}; a full run would cost about ${money(fields.full_run_usd)}.`,
        head: ["Model", "Tasks answered", "Cost", "Outcome"],
        rows: rows.map(({ ranked, searched }) => [
          searched.name,
          {
            text: `${withCommas(searched.answered)} of ${withCommas(tasks.length)}`,
            share: searched.answered / tasks.length,
          },
          ranked.model.trials > 0 ? money(costOf(ranked)) : "$0",
          explain(ranked, searched, ranked === pick),
        ]),
      };
      const warnings = open.length > 0 ? [describeOpen(open, fields.to_finish_usd)] : [];
      if (bar !== search.bar)
        warnings.push(`The search was for the ${percent(search.bar)} bar. Run pick again with this one.`);
      return { fields: { search: fields }, tables: [table], warnings };
    },
  };
