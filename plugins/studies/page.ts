/** What the page needs beyond the summary and its tables. */

import { group } from "d3-array";
import type { Run, Study, Table } from "../../eval.ts";
import { rateToShow } from "../../eval.ts";
import { describeRequirement, requirementsOf } from "../lib/requirements.ts";

const sectionsOf = (tables: Table[]) => [
  ...group(
    tables.filter(({ place }) => !place),
    (table) => table.group ?? table.title,
  ),
];

export const studyPage = (run: Run): Study => ({
  conclude(_, { summary: { models, bar } }) {
    const lows = models.map((model) => (rateToShow(model) !== null && model.ci ? model.ci[0] : 1));
    const view = {
      sectionsOf,
      requirements: requirementsOf(run).map((each) => ({ ...each, text: describeRequirement(each) })),
      // On an axis from 0%, the bands of good models would be too short to see.
      axisStart: Math.max(0, Math.ceil(Math.min(bar, ...lows) * 10 - 1.01) / 10),
    };
    return { view, shown: ["facts", "malformed"] };
  },
});
