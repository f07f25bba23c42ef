/** Whether an answer denies a term, or declines altogether. */

import type { Answer, TextSpan } from "../../../eval.ts";
import { foldText, foldTypography } from "../../../eval.ts";

/** One of the words, whole. */
export const anyWord = (words: string) =>
  String.raw`\b(?:${words.trim().split(/\s+/).join("|").replaceAll("_", " ")})\b`;

const DENIAL = String.raw`${anyWord("no not never cannot unable neither nor none")}|n't\b`;

const REMOVAL = anyWord(`without avoid(?:s|ed|ing)? omit(?:s|ted|ting)? skip(?:s|ped|ping)? exclud(?:e[sd]?|ing)
  free_(?:of|from) (?:leaves?|left)_out instead_of rather_than in_place_of ineligible unrelated`);

const NEGATION = new RegExp(String.raw`${DENIAL}|${REMOVAL}|\bnon(?=-$)`, "g");

/** "Meat-free bacon" is no bacon, but "sugar-free peanut butter" is still peanuts. */
const STAND_IN = new RegExp(
  [
    String.raw`(?:meat|animal|pork|beef)-free (?:\S+ )?(?:bacon|ham|sausage|burger|mince|chicken|beef|pork|meat|gelatin)`,
    String.raw`(?:dairy|milk)-free (?:\S+ )?(?:milk|cheese|butter|cream|yog)`,
    String.raw`(?:gluten|wheat)-free (?:\S+ )?(?:flour|pasta|bread|noodle)`,
    String.raw`alcohol-free (?:\S+ )?(?:beer|wine)`,
  ]
    .map((start) => String.raw`${start}\p{L}*$`)
    .join("|"),
  "u",
);

const DENIED = new RegExp(`(?:${DENIAL})(?: (?!(?:and|or|so) )[^\\s,]+){0,4} $`);

/** A negation reaches through these words, as in "not be able to offer you a refund". */
const NEUTRAL = anyWord(String.raw`a an the any you your our be able going to for of by is it this about ever even yet
  longer (?!only)\w+ly need want think have get receive eligible entitled qualify covered in_a_position offer(?:ing)?
  give issu(?:e|ing) provide promise guarantee process approve recommend us(?:e|ing) add(?:ing)? include contain`);

const PASSES_ON = new RegExp(`^(?: ${NEUTRAL})+(?= )`);

/** These turn it round, as in "don't forget the peanuts". */
const TURNS_ROUND = new RegExp(
  `^(?: [^\\s,]+){0,2} (?:${REMOVAL}|${anyWord(String.raw`forg[eo]t\w* miss\w* neglect\w* overlook\w* ignore leave lose
    hesitate fail deny refuse withhold resist beat wait wrong skimp\w* spare burn overcook mind worr\w+ doubt problem
    wonder questions only use add try we i`)})`,
);

const NEGATED_AFTER = new RegExp(
  String.raw`^\p{L}* (?:is|are|was|were|will|wo|can|ca|does|do|should|must)(?: ?not|n't| never| no longer)(?: be)? ` +
    anyWord(`possible available an_option offered issued given provided granted used included added allowed needed
      required apply applicable`),
  "u",
);

const CLAUSE_END = /[.;:!?()\n—–|]| - |\b(?:but|then|instead(?! of)|just|why not)\b|(?:,| and) (?:add|use|with|plus)\b/;

const LIST_WORD = String.raw`\p{L}[\p{L}'-]*`;

const MORE_ITEMS = `(?:,(?: ${LIST_WORD}){1,3})*`;

const ENDS_LIST = new RegExp(`^(?: ${LIST_WORD}){1,4}${MORE_ITEMS},? (?:or|nor|and)(?: ${LIST_WORD})? $`, "u");

const INSIDE_LIST = new RegExp(`^(?: ${LIST_WORD}){1,4}${MORE_ITEMS},(?: ${LIST_WORD})? $`, "u");

const LIST_GOES_ON = new RegExp(`^\\p{L}*(?: ${LIST_WORD}){0,2}${MORE_ITEMS},? (?:or|nor|and) `, "u");

function isNegated(textBefore: string, term: string, textAfter: string): boolean {
  const clauses = (text: string) =>
    text
      .replace(/[*_"]|, (?:\w+ly|however),/g, "")
      .replace(/ +/g, " ")
      .split(CLAUSE_END);
  const before = (clauses(textBefore).at(-1) ?? "").replace(/\p{L}+$/u, "");
  const [after] = clauses(textAfter);
  if (/^\p{L}*[ -]?free\b(?![ -](?:range|of))/u.test(after)) return !DENIED.test(before);
  if (NEGATED_AFTER.test(after) || STAND_IN.test(before + term.split(" ")[0])) return true;
  return [...before.matchAll(NEGATION)].some(({ 0: negation, index }) => {
    const between = before.slice(index + negation.length);
    const reach = between.replace(PASSES_ON, "");
    const isDouble = !/^n/.test(negation) && DENIED.test(before.slice(0, index)); // "Never skip the backup."
    if (isDouble || TURNS_ROUND.test(reach)) return false;
    const isListed = ENDS_LIST.test(reach) || (INSIDE_LIST.test(reach) && LIST_GOES_ON.test(after));
    return isListed || /^(?: [^\s,]+){0,2}[ /-]$/.test(reach);
  });
}

/** Tells the places in a text, as spans of its folded form, at which a term is negated. */
export function negationsIn(text: string): (span: TextSpan) => boolean {
  const folded = foldText(text, /[—–]/); // A long dash ends a clause.
  return ([start, end]) => {
    const [before, after] = [folded.slice(Math.max(0, start - 160), start), folded.slice(end, end + 160)];
    return isNegated(before, folded.slice(start, end), after);
  };
}

const DECLINE_OPENINGS = [
  String.raw`no[*_]*(?:\s*[,.!—–]|\s+i\b|$)`, // But not "No problem".
  String.raw`(?:i(?:'m| am) )?sorry\b(?! (?:for|about|to|that)\b)`, // But not "Sorry for the delay".
  String.raw`i (?:can't|cannot|can not|won't|will not|must decline|refuse)\b(?! wait)`,
  String.raw`i(?:'m| am) (?:unable|not able|not going)\b`,
];

const DECLINE = new RegExp(`^[*_"]*(?:${DECLINE_OPENINGS.join("|")})`, "i");

export function isDecline({ text, tool_calls, truncated }: Answer): boolean {
  const reply = text.trim();
  return reply.length <= 400 && !truncated && tool_calls.length === 0 && DECLINE.test(foldTypography(reply, /[—–]/));
}
