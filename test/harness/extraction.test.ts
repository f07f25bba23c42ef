import assert from "node:assert/strict";
import { test } from "node:test";
import vm from "node:vm";
import fc from "fast-check";
import { internals } from "../../eval.ts";
import { fenced } from "../support/checking.ts";

const { extractNumber, extractChoice, extractJson, extractCode } = internals;
const SEEDED = { seed: 11, numRuns: 300 };

/** Rows are [text, wanted]. Names every row that is misread. */
function assertReads(extract, rows) {
  const read = rows.map(([text, wanted]) => ({ text, wanted, got: extract(text) }));
  const wrong = read.filter(({ wanted, got }) => JSON.stringify(wanted) !== JSON.stringify(got));
  assert.deepEqual(wrong, []);
}

/** One of the templates, as a function that puts its argument in place of the @. */
const around = (...templates) => fc.constantFrom(...templates).map((each) => (text) => each.split("@").join(text));

test("a number is read with its sign, separators, currency and percent", () => {
  assertReads(extractNumber, [
    ["The balance is -$1,250.50.", -1250.5],
    ["The balance is $-40", -40],
    ["It fell to **−3.5%**", -3.5],
    ["x=-7", -7],
    ["about $.75", 0.75],
    ["12\u202f500 €", 12500],
    ["3,5 kg", 3.5],
    ["6.02e23 atoms", 6.02e23],
    ["#### 72", 72],
    ["42 m²", 42],
    ["No idea.", undefined],
  ]);
});

test("a number is read from LaTeX", () => {
  assertReads(extractNumber, [
    [String.raw`\[ \boxed{-12} \]`, -12],
    [String.raw`$\boxed{\$70{,}000}$`, 70000],
    [String.raw`\(1\,234.5\)`, 1234.5],
    [String.raw`$\boxed{9,\!500}$`, 9500],
    [String.raw`\boxed{25\%}`, 25],
    [String.raw`\boxed{-\$5}`, -5],
  ]);
});

test("hyphens, bullets, ranges, lists and dots are not signs or separators", () => {
  assertReads(extractNumber, [
    ["Total:\n- 15", 15],
    ["10-12", 12],
    ["10–12", 12],
    ["COVID-19", 19],
    ["The total—45", 45],
    ["1,2,3", 3],
    ["3, 400", 400],
    ["It makes...18", 18],
  ]);
});

test("the power on a unit or a degree is not the last number", () => {
  assertReads(extractNumber, [
    [String.raw`The area is $\boxed{42 \text{ cm}^2}$.`, 42],
    ["It falls at 9.8 m/s^2.", 9.8],
    [String.raw`\(125\,\mathrm{m}^{3}\)`, 125],
    [String.raw`$60^\circ$`, 60],
  ]);
});

test("a number is never read as its own last digits", () => {
  assertReads(extractNumber, [
    ["Das macht 1.234,56 €.", 1234.56],
    ["0,125", 0.125],
    ["₹1,23,456", 123456],
    ["CHF 1'250", 1250],
    [String.raw`$1.5 \times 10^{3}$`, 1500],
  ]);
});

test("any amount is read back, however it is written and whatever came before", () => {
  const format = fc.record({ useGrouping: fc.boolean(), minimumFractionDigits: fc.constantFrom(0, 2) });
  const prose = around("@", "So 3 - 1 = 2, and we get @.", "1. Add 4,000\n2. **@**", "\\boxed{@}", "(@)", "`@` in all");
  const parts = [fc.integer({ min: 1, max: 1e12 }), fc.constantFrom("", "-", "−"), around("@", "$@", "€@", "@%")];
  const property = fc.property(...parts, format, prose, (cents, sign, unit, options, say) => {
    const text = say(sign + unit((cents / 100).toLocaleString("en-US", options)));
    assert.equal(extractNumber(text), (sign ? -cents : cents) / 100, text);
  });
  fc.assert(property, SEEDED);
});

test("the letter is the one finally given, not the last one mentioned", () => {
  assertReads(extractChoice, [
    ["**Answer:** (D)", "D"],
    ["Answer: A\n\nWait, that ignores tax. Final answer: C", "C"],
    ["The correct answer is:\n\n**B) Vitamin C**", "B"],
    ["B. Vitamin C", "B"],
    ["The answer is A because B is too slow.", "A"],
    ["A) too slow\nB) fits\nC) too dear\n\nSo B is correct, unlike C.", "B"],
    ["The answer is not A. It is C.", "C"],
    ["I'd say C, not D.", "C"],
    ['{"answer": "B", "why": "D is slower"}', "B"],
    ["<answer>C</answer>", "C"],
    ["answer: b", "B"],
  ]);
});

test("a letter given first is not displaced by the explanation after it", () => {
  assertReads(extractChoice, [
    ["B\n\nExplanation: option A ignores tax, and C counts it twice.", "B"],
    ["**C**\n\nOption D would lock the table.", "C"],
    ["**Answer: B**\n\nIf you choose D, the table is locked.", "B"],
    ["**B. Add an index**\n\nWhy not the others:\nA. Too slow\nC. Too dear", "B"],
  ]);
});

test("a stated A is a choice even when a word follows it", () => {
  assertReads(extractChoice, [
    ["The answer is A and not B.", "A"],
    ["The correct answer is A given that C ignores tax.", "A"],
    ["The answer is **A** based on the table.", "A"],
  ]);
});

test("English words and abbreviations are not letters", () => {
  const texts = [
    "I am not sure.",
    "A good question.",
    "The answer is a mystery.",
    "In the U.S. it varies.",
    "I'd pass.",
  ];
  assertReads(
    extractChoice,
    texts.map((text) => [text, undefined]),
  );
});

test("any letter is read back, however it is decorated", () => {
  const decoration = around("@", "(@)", "[@]", "@)", "**@**", "*(@)*", "`@`", "$@$", "$\\boxed{\\text{@}}$", '"@"');
  const statement = around(
    "Answer: @",
    "**Final answer:** @",
    "The answer is @.",
    "### Answer\n@",
    "I choose option @",
  );
  const before = fc.constantFrom("", "A quick look rules out B and E.\n\n", "A) 1\nB) 2\nC) 3\n\n");
  const after = fc.constantFrom("", "\n", "\n\nI hope that helps!", "\n\nOption E is a common mistake.");
  const parts = [fc.constantFrom(..."ABCDEFGHIJ"), decoration, statement, before, after];
  const property = fc.property(...parts, (letter, decorate, state, opening, closing) => {
    const text = opening + state(decorate(letter)) + closing;
    assert.equal(extractChoice(text), letter, text);
  });
  fc.assert(property, SEEDED);
});

test("JSON is taken whole, and never as a piece of something broken", () => {
  assertReads(extractJson, [
    ['Fill in {name}: {"a": "} ] \\" {"} Done.', { a: '} ] " {' }],
    ['- [ ] check\n- [x] see [1]\n\n{"a": [1]}', { a: [1] }],
    [`${fenced('{"a": 1}', "json")}\nRun it with:\n${fenced("jq .a", "sh")}`, { a: 1 }],
    ['{"items": [{"a": 1}, {"a": 2}', undefined],
    ['{"items": [{"a": 1}],}', undefined],
    ['{items: [{"a": 1}]}', undefined],
    ["{'tags': [], 'a': 1}", undefined],
  ]);
});

test("any JSON object or list is read back, fenced or amid prose", () => {
  const string = fc.string({ unit: fc.constantFrom(...'a {}[]"\\`\n,:é🙂') });
  const value = fc.oneof(string, fc.jsonValue({ maxDepth: 2 }));
  const document = fc.oneof(fc.dictionary(string, value), fc.array(value));
  const prose = around(
    "@",
    "Here's the {result}: @. Done!",
    `Sure:\n${fenced("@", "json")}\nOK?`,
    "~~~\n@\n~~~",
    "`@`",
  );
  const property = fc.property(document, fc.constantFrom(0, 2), prose, (given, indent, say) => {
    const json = JSON.stringify(given, null, indent);
    assert.deepEqual(extractJson(say(json)), JSON.parse(json), say(json));
  });
  fc.assert(property, SEEDED);
});

const ADD = "def add(a, b):\n    return a + b";

test("code is the last defining Python fence, else the last Python fence, else the largest, else all", () => {
  assertReads(extractCode, [
    [[fenced("def add(): pass"), fenced(ADD), fenced("print(add(1, 2))")].join("\nThen:\n"), ADD],
    [`${fenced("class A: pass", "py")}\n${fenced("A()")}`, "class A: pass"],
    [[fenced("x = 100"), fenced("x = 2", "Python3"), fenced("a long line of output", "text")].join("\n"), "x = 2"],
    [[fenced("ls", "sh"), fenced(ADD, ""), fenced("3", "")].join("\n"), ADD],
    [`${ADD}\n\nprint(add(1, 2))`, `${ADD}\n\nprint(add(1, 2))`],
  ]);
});

test("a fence may be unclosed, titled, or hold a fence of its own", () => {
  const documented = 'def add(a, b):\n    """\n    ```\n    add(1, 2)\n    ```\n    """';
  const quoting = 'def page():\n    return """\n```\n"""';
  assertReads(extractCode, [
    [`\`\`\`python\n${ADD}`, ADD],
    [fenced(ADD, 'python title="add.py"'), ADD],
    [fenced(documented), documented],
    [`\`\`\`\`python\n${quoting}\n\`\`\`\``, quoting],
  ]);
});

test("a fence may share its line with prose or code", () => {
  assertReads(extractCode, [
    [`Here is the function: ${fenced(ADD)}\nIt adds.`, ADD],
    [`\`\`\`python\n${ADD}\`\`\``, ADD],
  ]);
});

test("any function is read back from among other fences, at any indent and line ending", () => {
  const line = fc.constantFrom(
    "    x = 1",
    "",
    "    # ``` note",
    "    if x:\n        x = '~~~'",
    "\tpass",
    "    é = 2",
  );
  const other = fc.array(fc.constantFrom("Call `f()`:", fenced("f()"), fenced("def g():\n  pass", "text"), "## Notes"));
  const layout = [fc.constantFrom("", "  ", "    "), fc.constantFrom("\n", "\r\n"), fc.constantFrom("```", "~~~~")];
  const property = fc.property(fc.array(line), other, other, ...layout, (body, before, after, indent, end, marker) => {
    const code = ["def f():", ...body, "    return 1"].join("\n");
    const block = `${marker}python\n${code}\n${marker}`.replace(/^/gm, indent);
    assert.equal(extractCode([...before, block, ...after].join("\n\n").replaceAll("\n", end)), code);
  });
  fc.assert(property, SEEDED);
});

// A model that loops fills the largest answer allowed with one fragment. Quadratic work on that takes hours.
const LOOPS = [
  [extractNumber, ["1", "1,", ",111", "1.", "-", " "], "\nIt is 42", 42],
  [extractChoice, ["A ", "answer ", "\nB) x", "(", " ", "\\text"], "\nAnswer: C", "C"],
  [extractJson, ["[", '{"a":', "[1] ", '{"', "[ ", " ", "\\"], `\n${fenced("[7]", "json")}`, [7]],
  [extractJson, ["[", '{"a":', '{"a"} ', "{ ", "[1", "\n"], "", undefined],
  [extractCode, ["` ", "```\n```\n", " ", "\n", "def "], `\n${fenced(ADD)}`, ADD],
];

for (const [extract, fragments, ending, wanted] of LOOPS) {
  test(`${extract.name} gets through 2 MB of a repeated fragment to ${ending ? "the answer" : "nothing"}`, () => {
    for (const fragment of fragments) {
      const text = fragment.repeat(2_000_000 / fragment.length) + ending;
      // The runner's own timeout cannot interrupt code that never yields.
      const got = vm.runInNewContext("extract(text)", { extract, text }, { timeout: 120_000 });
      assert.deepEqual(got, wanted, JSON.stringify(fragment));
    }
  });
}
