/** The review page, and what it may read and write. */

import fs from "node:fs";
import { z } from "zod";
import type { Run } from "../../../eval.ts";
import { InputError, renderPage, validate } from "../../../eval.ts";
import { dataUrl, storedFile } from "../../lib/attachments.ts";
import { readReviews, saveReviews } from "../../lib/reviews/store.ts";
import type { Site } from "../../lib/server.ts";
import type { Exhibit, Item } from "./exhibits.ts";

/** An exhibit on the page, with the reviewer's own verdict so far. */
export type Card = Exhibit & { passed?: boolean; note?: string };

const VerdictSchema = z.object({ id: z.string(), passed: z.boolean(), note: z.string().optional() });

/** An image goes as a data address, the only kind that the page may show. */
function readAttachment(name: string, run: Run) {
  const file = storedFile(name, run);
  if (!file) return undefined;
  if (name.startsWith("images/")) return { type: "text/plain", body: dataUrl(file) };
  return name.endsWith(".pdf") ? { type: "application/pdf", body: fs.readFileSync(file) } : undefined;
}

/** `onSaved` hears of each verdict once it is stored. */
export function reviewSite(items: Item[], run: Run, showCommand: string, onSaved: () => void): Site {
  const page = () => {
    const reviews = readReviews();
    const cards = items.map(({ exhibit, subject }): Card => {
      const review = reviews.get(subject.answer)?.[0];
      return { ...exhibit, passed: review?.passed, note: review?.note };
    });
    return renderPage("resources/review.html.njk", { cards, showCommand });
  };
  return {
    read: (route) => (route === "/" ? page() : readAttachment(route.slice(1), run)),
    writes: {
      "/reviews": (value) => {
        const { id, ...verdict } = validate(VerdictSchema, { value, place: () => "the review" });
        const item = items.find(({ exhibit }) => exhibit.id === id);
        if (!item) throw new InputError("This page is of another sample. Reload it.");
        saveReviews([{ ...item.subject, ...verdict }]);
        onSaved();
      },
    },
  };
}
