/** How often each judge agreed with the reviews, and the judges with one another. */

import { ascending } from "d3-array";
import { getOrInsertComputed, pick, unique } from "radashi";
import type { Study, Table, TrialRecord } from "../../eval.ts";
import { asText, inNaturalOrder, percent } from "../../eval.ts";
import { subjectOf } from "../lib/reviews/store.ts";
import type { JudgedFacts } from "../lib/rulings.ts";
import { taskList } from "../lib/wording.ts";

/** `passed` is what `judge` found. */
type Difference = Pick<TrialRecord, "task" | "trial"> & { passed: boolean };

interface Agreement {
  judge: string;
  /** The other judge. Unset against the reviews. */
  other?: string;
  model: string;
  compared: number;
  agreed: number;
  differences: Difference[];
}

declare module "../../eval.ts" {
  interface Summary {
    agreement?: { with_reviews: Agreement[]; between_judges: Agreement[] };
  }
}

function cellsOf({ model, compared, agreed, differences }: Agreement) {
  const tasksWhere = (passed: boolean) =>
    taskList(unique(differences.filter((each) => each.passed === passed).map(({ task }) => task)), model);
  return [model, `${agreed} of ${compared} (${percent(agreed / compared)})`, tasksWhere(true), tasksWhere(false)];
}

const reviewsTable = (agreements: Agreement[]): Table => ({
  title: "Judges against the reviews",
  note: "Of the reviewed answers, which may hold more fails than the run does.",
  head: ["Judge", "Model", "Agreed", "Only the judge passed", "Only the reviewer passed"],
  rows: agreements.map((each) => [each.judge, ...cellsOf(each)]),
  isBrief: true,
});

const judgesTable = (agreements: Agreement[]): Table => ({
  title: "Judges against one another",
  note: "Of the trials that both decided. Judges that agree can both be wrong.",
  head: ["Judges", "Model", "Agreed", "Only the first passed", "Only the second passed"],
  rows: agreements.map((each) => [`${each.judge} and ${each.other}`, ...cellsOf(each)]),
});

export function studyAgreement(): Required<Study> {
  const agreements = new Map<string, Agreement>();
  const seen = new Set<string>();
  const compare = (record: TrialRecord, [judge, passed]: [string, boolean], second: boolean, other?: string) => {
    const start = () => ({ judge, other, model: record.model, compared: 0, agreed: 0, differences: [] });
    const agreement = getOrInsertComputed(agreements, asText([judge, other, record.model]), start);
    agreement.compared++;
    if (passed === second) agreement.agreed++;
    else agreement.differences.push({ ...pick(record, ["task", "trial"]), passed });
  };
  return {
    add(record) {
      const votes = Object.entries((record.facts as JudgedFacts | undefined)?.votes ?? {});
      for (const vote of votes) {
        for (const [other, passed] of votes) if (vote[0] < other) compare(record, vote, passed, other);
        // An answer that came in several trials was reviewed once.
        const key = record.review && asText([vote, record.model, subjectOf(record).answer]);
        if (key && seen.size < seen.add(key).size) compare(record, vote, record.passed === true);
      }
    },
    conclude(ranking) {
      const all = ranking
        .flatMap(({ model }) => [...agreements.values()].filter((each) => each.model === model.name))
        .sort((a, b) => ascending(a.judge, b.judge) || ascending(a.other ?? "", b.other ?? ""))
        .map((each) => ({ ...each, differences: inNaturalOrder(each.differences, (at) => `${at.task} ${at.trial}`) }));
      if (all.length === 0) return {};
      const [with_reviews, between_judges] = [all.filter(({ other }) => !other), all.filter(({ other }) => other)];
      return {
        fields: { agreement: { with_reviews, between_judges } },
        tables: [reviewsTable(with_reviews), judgesTable(between_judges)],
      };
    },
  };
}
