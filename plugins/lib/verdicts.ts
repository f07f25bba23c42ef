/** What a verdict holds beyond pass, score and detail, how several become one, and what a record keeps of that. */

import { sum } from "d3-array";
import type { Dict, TextSpan, Verdict } from "../../eval.ts";
import { clip, tidy, verdict } from "../../eval.ts";

/** What a record keeps of one check among several. */
export interface Part extends Pick<Verdict, "passed" | "detail"> {
  score?: number;
  checks?: Part[];
}

interface Particulars {
  /** The value that was read from the answer. */
  read?: string;
  /** The answer was not marked, so the verdict is a guess, or a judge's ruling on one. */
  guessed?: true;
  /** It failed because no answer was found in it, or its JSON was invalid. */
  unreadable?: true;
  /** Its JSON was invalid, and would have passed once repaired. */
  repairable?: true;
  /** It had given a wrong answer in full before it was cut off, so more tokens would not help. */
  settled?: true;
  /** Where in the answer's text the check failed. */
  marks?: TextSpan[];
  /** What reports count across trials, such as the fields that were right. */
  facts?: Dict;
}

declare module "../../eval.ts" {
  interface Verdict extends Particulars {
    /** Of combined checks: each one's own verdict. */
    parts?: Verdict[];
  }
  interface TrialRecord extends Particulars {
    checks?: Part[];
  }
}

/** Each of several checks may find a wrong call. */
function callFactsOf(verdicts: Verdict[]): Dict | undefined {
  const all = (name: string) => [...new Set(verdicts.flatMap(({ facts }) => facts?.[name] ?? []))];
  const hasAny = verdicts.some(({ facts }) => facts?.wrong_calls);
  return hasAny ? { wrong_calls: all("wrong_calls"), missing_calls: all("missing_calls") } : undefined;
}

/** One verdict from several, explained by those that agree with it. */
export function combine(verdicts: Verdict[], sumUp: (all: Verdict[]) => Pick<Verdict, "passed" | "score">): Verdict {
  const { passed, score } = sumUp(verdicts);
  const agreeing = verdicts.filter((each) => each.passed === passed);
  const telling = agreeing.length > 0 ? agreeing : verdicts;
  const restsOn = (flag: "guessed" | "repairable") => {
    const turned = verdicts.map((each) => (each[flag] ? verdict(!passed, "") : each));
    return sumUp(turned).passed !== passed || undefined;
  };
  return {
    passed,
    score,
    detail: telling.map((each) => each.detail).join("; "),
    read: [...telling, ...verdicts].find(({ read }) => read !== undefined)?.read,
    guessed: restsOn("guessed"),
    unreadable: (!passed && verdicts.some(({ unreadable }) => unreadable)) || undefined,
    repairable: passed ? undefined : restsOn("repairable"),
    settled: telling.every(({ settled }) => settled) || undefined,
    marks: verdicts.flatMap(({ marks }) => marks ?? []),
    facts: Object.assign({}, ...verdicts.map(({ facts }) => facts), callFactsOf(passed ? [] : verdicts)),
    parts: verdicts.length > 1 ? verdicts : verdicts[0].parts,
  };
}

export const averageOf = (verdicts: Verdict[], threshold: number) =>
  combine(verdicts, (all) => {
    const score = sum(all, (each) => each.score) / all.length;
    return { passed: tidy(score) >= tidy(threshold), score };
  });

function storedPart({ passed, score, detail, parts }: Verdict): Part {
  const checks = parts?.map(storedPart);
  return { passed, detail: clip(detail, 4000), score: score === Number(passed) ? undefined : score, checks };
}

export const keepParticulars = ({ passed, read, marks = [], facts = {}, parts, ...flags }: Verdict) => ({
  guessed: flags.guessed,
  unreadable: flags.unreadable,
  repairable: flags.repairable,
  settled: flags.settled,
  checks: parts?.map(storedPart),
  read: read && clip(read, 1000),
  marks: !passed && marks.length > 0 ? marks : undefined,
  facts: Object.keys(facts).length > 0 ? facts : undefined,
});

/** Where a span of `fold(text)` is in `text`. Each step folds half as much as the one before, so the work is linear. */
export function unfoldSpan(text: string, fold: (text: string) => string, span: TextSpan): TextSpan {
  return span.map((offset) => {
    let [at, left] = [0, offset];
    for (let step = 2 ** Math.ceil(Math.log2(text.length)); step >= 1; step /= 2) {
      const accents = /^\p{M}*/u.exec(text.slice(at + step, at + step + 9))?.[0] ?? "";
      const piece = text.slice(at, at + step) + accents;
      const { length } = fold(piece);
      if (length <= left) [at, left] = [at + piece.length, left - length];
    }
    return at;
  }) as TextSpan;
}
