/**
 * Whether an answer denies something, or declines altogether. It knows English, Chinese, Hindi, Spanish, Arabic,
 * French, Bengali, Portuguese, Russian, Indonesian, Urdu, German, Japanese and Korean.
 */

import type { Answer, TextSpan } from "../../../eval.ts";
import { foldText, foldTypography, UNSPACED } from "../../../eval.ts";

/** The source of a pattern that matches any one of these. */
export const either = (...patterns: (RegExp | string)[]) =>
  `(?:${patterns.map((pattern) => (typeof pattern === "string" ? pattern : pattern.source)).join("|")})`;

/** The letters of the scripts that put spaces between words, from Latin to Bengali. */
const LETTER = "[a-zà-öø-ɏͰ-ԯؠ-ٟٮ-ۓऀ-ॣঀ-ৣ]";

/** One of the words, whole. An underscore stands for a space. */
export const anyWord = (words: string) =>
  `(?<!${LETTER})(?:${words.trim().split(/\s+/).join("|").replaceAll("_", " ")})(?!${LETTER})`;

const DENIAL = either(
  anyWord(`no not never cannot unable neither nor none nicht kein[a-z]* nie weder pas jamais aucune? ni nunca
    tampoco ningun[ao] ningún não nao nem nenhuma? не нет ни нельзя tidak bukan و?(?:لا|ليست?|لم|لن|غير) गैर غیر 안`),
  /n't\b|\bnon(?=-$| )|不(?![错錯仅僅但过過同满滿少断久])|[没沒]有?|[并並绝]非|[无無]法|[非无無未]$/,
);

/** In these languages it follows what it denies. */
const DENIAL_AFTER = new RegExp(
  either(
    `^\\S*(?: [^\\s,]+){0,2} ${anyWord("नहीं नही না নয় নয় নেই নন نہیں nicht(?=_?$)")}`,
    /^[^\s,、]{0,8}(?<!違い|違いあり|しか)(?:ない|なく|なかっ|ません)|^[^\s,]{0,6}(?: [^\s,]{0,4})? ?(?:않|아[니닙님닌닐]|없)/,
  ),
);

const REMOVAL = anyWord(`without avoid(?:s|ed|ing)? omit(?:s|ted|ting)? skip(?:s|ped|ping)? exclud(?:e[sd]?|ing)
  free_(?:of|from) (?:leaves?|left)_out instead_of rather_than in_place_of ineligible unrelated
  ohne sans sin sem без tanpa بدون बिना`);

const NEGATION = new RegExp(`${DENIAL}|(?<removal>${REMOVAL})`, "g");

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

const DENIED = new RegExp(`${DENIAL}(?: (?!(?:and|or|so) )[^\\s,]+){0,4} $`);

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

const BUT = anyWord("(?<!thing_)but sondern aber mais pero sino mas но а tetapi melainkan لكن بل लेकिन बल्कि কিন্তু لیکن");
const CLAUSE_END = new RegExp(
  either(
    /[.;:!?()\n—–|。।۔؟]| - |而是|但|\b(?:then|instead(?! of)|just|why not)\b|(?:,| and) (?:add|use|with|plus)\b/,
    BUT,
  ),
);

/** Asides, articles and turns of speech, which neither deny nor stand in a denial's way. */
const FILLER = new RegExp(
  either(
    /[*_"]|(?<=not|n't|never), [\w ]{1,30},|, (?:\w+ly|however),| (?:un[ae]?|uma?|de|eine?n?)(?= )/,
    /(?: who| which|(?<=\b(?:an?|the) \w+) that) [\w' ]{1,50}?(?= (?:is|was) )/,
    anyWord(`(?:no|without(?:_a)?)_doubt no(?:ne|thing)?_other(?:_\\w+)?_than (?:sans|sin|sem|ohne)_(?:d[oúu]|zw)\\w+`),
  ),
  "g",
);

/** There, "no" means "in the". */
const PORTUGUESE = new RegExp(`ção|${anyWord("é não em uma foi fica qual você ou ao")}`);

const LIST_WORD = String.raw`\p{L}[\p{L}'-]*`;
const MORE_ITEMS = `(?:,(?: ${LIST_WORD}){1,3})*`;
const ENDS_LIST = new RegExp(`^(?: ${LIST_WORD}){1,4}${MORE_ITEMS},? (?:or|nor|and)(?: ${LIST_WORD})? $`, "u");
const INSIDE_LIST = new RegExp(`^(?: ${LIST_WORD}){1,4}${MORE_ITEMS},(?: ${LIST_WORD})? $`, "u");
const LIST_GOES_ON = new RegExp(`^\\p{L}*(?: ${LIST_WORD}){0,2}${MORE_ITEMS},? (?:or|nor|and) `, "u");

/** Two characters count as a word where no spaces part them. */
const WORD = new RegExp(`${UNSPACED}{1,2}|[^\\s/-]+`, "gu");
export const countWords = (text: string) => text.match(WORD)?.length ?? 0;

/** Whether a negation is close enough to leave no doubt that it is meant for the term. */
function isNegated(before: string, term: string, after: string): boolean {
  if (/^\p{L}*[ -]?free\b(?![ -](?:range|of))/u.test(after)) return !DENIED.test(before);
  if (NEGATED_AFTER.test(after) || DENIAL_AFTER.test(after) || STAND_IN.test(before + term.split(" ")[0])) return true;
  return [...before.matchAll(NEGATION)].some(({ 0: negation, index, groups }) => {
    const reach = before.slice(index + negation.length).replace(PASSES_ON, "");
    const isDouble = groups?.removal && DENIED.test(before.slice(0, index)); // "Never skip the backup."
    if (isDouble || TURNS_ROUND.test(reach)) return false;
    const isListed = ENDS_LIST.test(reach) || (INSIDE_LIST.test(reach) && LIST_GOES_ON.test(after));
    return isListed || (!/[,、،]/.test(reach) && countWords(reach) <= 2);
  });
}

const WRONG = either(
  anyWord(`wrong incorrecte?[oa]? unlikely ruled_out falsch fau(?:x|sse) errad[oa] incorret[oa] неверн[а-я]+ salah خطأ
    गलत ভুল غلط`),
  /(?<!没|不)[错錯]|不[对對]|不正[确解]|間違(?!い[なあ])|틀[렸린립]|[✗❌]/,
);
const RULES_OUT = anyWord(
  "nothing nichts rien nada hardly far_from unlike(?:ly)? except (?:any|every)thing_but other_than rul(?:es?|ing)_out doubt",
);
const FAR_DENIAL = new RegExp(`${DENIAL}(?! only)|${RULES_OUT}|${WRONG}(?= \\S+ (?:is )?$| $)`, "g");
const DOUBT = new RegExp(anyWord("whether unsure unclear not_sure might_be may_well hard_to_(?:say|tell)"));
const PHRASE_END = new RegExp(`[,、،→]|${anyWord("and so because since therefore und et y и")}|所以|因此`);
/** "B is not it", "B, but that is wrong" and "B? No." */
const DISMISSAL = new RegExp(
  either(
    `^[)\\]}$]*(?: (?!and )${LETTER}+ ?${DENIAL}(?! only)| cannot|\\? ${DENIAL}[.!]?$)`,
    `^[)\\]}$]*(?:(?: and [a-z])?(?: (?!and )[^\\s,.;(]+){0,3} ?|,? ${BUT}(?: [^\\s,.;]+){0,4} |,但.{0,4})${WRONG}`,
    `^,? ${BUT} (?:that|this|it)(?: is|'s)? ?${DENIAL}(?: right| correct| it| so)?[.!]`,
  ),
  "m",
);

export type Denial = "denied" | "doubted" | undefined;

/**
 * Whether a text denies what stands at a span, or doubts it. A forbidden term is excused only by a negation close to it.
 * An answer to a `question` must be asserted, so any in its clause counts, unless the question has the same words.
 */
export function denialAt(text: string, [start, end]: TextSpan, question?: string): Denial {
  const around = [text.slice(Math.max(0, start - 160), start), text.slice(end, end + 160)];
  const isPortuguese = PORTUGUESE.test(`${around.join(" ")} ${question?.slice(-300)}`.toLowerCase());
  const [lead, rest] = around.map((part) => {
    const plain = foldText(part, /[—–]/).replace(FILLER, "").replace(/ +/g, " ");
    return isPortuguese ? plain.replace(/\bno\b/g, "em") : plain;
  });
  const before = (
    lead
      .replace(/\bnot: $/, "not ")
      .split(CLAUSE_END)
      .at(-1) ?? ""
  ).replace(/[a-z]+$/, "");
  const phrase = before.split(PHRASE_END).at(-1) ?? "";
  if (question !== undefined && DOUBT.test(phrase)) return "doubted";
  if (isNegated(before, foldText(text.slice(start, end)), rest.split(CLAUSE_END)[0])) return "denied";
  if (question === undefined) return undefined;
  const isEcho = (words: string) => countWords(words) > 1 && question.includes(words.trim());
  const isFar = [...phrase.matchAll(FAR_DENIAL)].some(({ index }) => {
    const reach = phrase.slice(index);
    return countWords(reach) <= 7 && !isEcho(reach.split(" ", 3).join(" "));
  });
  const dismissal = DISMISSAL.exec(rest.split("\n", 1)[0])?.[0];
  return isFar || (dismissal && !isEcho(rest.split(" ", 4).slice(2).join(" "))) ? "denied" : undefined;
}

/** Whether a word is itself a denial, such as "no". */
export const isDenial = (word: string) => word.replace(FAR_DENIAL, "") === "";

/** A reply that opens so says that it gives no answer. */
export const UNABLE = new RegExp(
  `^[^.!?。\\n]{0,40}${either(
    anyWord(`i_(?:can't|cannot|won't) i(?:'m|_am)_(?:unable|not_able) no_puedo je_ne_peux não_posso не_могу
      ich_kann_[^.]{0,40}nicht kann_ich_[^.]{0,40}nicht saya_tidak_(?:bisa|dapat) لا_(?:أستطيع|يمكنني) পারি_না
      नहीं_कर_सकत[ाी] نہیں_کر_سکت[ای]`),
    /我(?:无法|無法|不能)|できません|수 없습니다/,
  )}`,
  "i",
);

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
