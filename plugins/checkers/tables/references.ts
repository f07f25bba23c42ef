/** For a `judge` that compares: each model's wins, ties and losses against the reference. */

import { group } from "d3-array";
import { percent } from "../../../eval.ts";
import type { JudgedFacts } from "../../lib/rulings.ts";
import { shareOf, studyOfFacts } from "./facts.ts";

interface Score {
  model: string;
  wins: number;
  ties: number;
  losses: number;
  /** Trials in which a judge's finding changed with the order of the two answers. */
  order_decided: number;
}

declare module "../../../eval.ts" {
  interface Summary {
    comparisons?: Score[];
  }
}

export const studyReferences = () =>
  studyOfFacts<NonNullable<JudgedFacts["comparison"]>>(
    "comparison",
    () => undefined,
    (byDataset, models) => {
      const byModel = group(
        byDataset.flatMap(([, sightings]) => sightings),
        ({ model }) => model,
      );
      const comparisons = models.map((model): Score => {
        const facts = (byModel.get(model) ?? []).flatMap(({ fact }) => fact ?? []);
        const [wins, ties, losses] = ["win", "tie", "loss"].map(
          (kind) => facts.filter(({ outcome }) => outcome === kind).length,
        );
        return { model, wins, ties, losses, order_decided: facts.filter(({ order_decided }) => order_decided).length };
      });
      const rows = comparisons.map(({ model, wins, ties, losses, order_decided }) => {
        const compared = wins + ties + losses;
        return [
          model,
          ...[wins, ties, losses, order_decided].map((trials) => `${trials} (${percent(shareOf(trials, compared))})`),
        ];
      });
      const note =
        "As the judges found. The order decided where a judge changed its mind when the two answers changed places.";
      const table = {
        title: "Against the reference",
        note,
        head: ["Model", "Wins", "Ties", "Losses", "Order decided"],
        rows,
        isBrief: true,
      };
      return { fields: { comparisons }, tables: [table] };
    },
  );
