import assert from "node:assert/strict";
import { test } from "node:test";
import { NEEDS_BROWSER } from "../../support/browser.ts";
import { pageOf, visit } from "../../support/page.ts";
import { record } from "../../support/results.ts";

/** A source has its mark between « and ». */
const CASES = {
  "HTML stays text": [
    "<script>alert(1)</script> <b>x</b>",
    "<p>&lt;script&gt;alert(1)&lt;/script&gt; &lt;b&gt;x&lt;/b&gt;</p>",
  ],
  "a link or an image stays as written": [
    "[a](javascript:b) ![c](//d.test/e.png)",
    "<p>[a](javascript:b) ![c](//d.test/e.png)</p>",
  ],
  "a product keeps its signs": [
    "*So:*\n\n3*«4»*5",
    '<p><em>So:</em></p><p><span class="as-written">3*<mark>4</mark>*5</span></p>',
  ],
  "a Python name keeps its underscores": ["Call __init__.", '<p><span class="as-written">Call __init__.</span></p>'],
  "a line break is kept": ["a\nb", "<p>a<br>b</p>"],
  "a list keeps its own numbers": ["3. a\n7. b", '<ol><li value="3">a</li><li value="7">b</li></ol>'],
  "the marked one of two equal words is marked": [
    "ham and **«ham»**",
    "<p>ham and <strong><mark>ham</mark></strong></p>",
  ],
  "a mark runs across emphasis": ["«a *b* c» d", "<p><mark>a </mark><em><mark>b</mark></em><mark> c</mark> d</p>"],
  "a list's number is not its text": ["1. «1» egg", '<ol><li value="1"><mark>1</mark> egg</li></ol>'],
  "a fence's language is not its code": ["```sh\n«sh» x\n```", "<pre><code><mark>sh</mark> x\n</code></pre>"],
  "a mark is found in a quotation with CRLF": ["> a\r\n> «a»", "<blockquote><p>a<br><mark>a</mark></p></blockquote>"],
  "a mark is found after an escape and an emoji": ["🙂 \\* «x»", "<p>🙂 \\* <mark>x</mark></p>"],
  "a path and a formula keep their backslashes": [
    String.raw`**In** \\host\_a\.git, \(x\)`,
    String.raw`<p><strong>In</strong> \\host\_a\.git, \(x\)</p>`,
  ],
  "a backslash that ends a line stays": ["C:\\a\\\nb", "C:\\a\\\nb"],
  "a mark is found in a table": [
    "|x|x|\n|-|-|\n|x|«x»|",
    "<table><thead><tr><th>x</th><th>x</th></tr></thead><tbody><tr><td>x</td><td><mark>x</mark></td></tr></tbody></table>",
  ],
  "a mark on markup shows the raw text": ["«**»a**", "<mark>**</mark>a**"],
  "code with no fence stays raw": ["# adds\ndef __f__():\n    return 1", "# adds\ndef __f__():\n    return 1"],
  "a table that would lose a cell stays raw": ["|a|\n|-|\n|b|c|", "|a|\n|-|\n|b|c|"],
  "JSON stays raw": ['{"a": "*b* \\"c\\""}', '{"a": "*b* \\"c\\""}'],
};

test("Markdown", NEEDS_BROWSER, async (t) => {
  await visit(await pageOf(record("m", "t", "P")), async (page) => {
    const render = async (marked) => {
      const [start, end] = [marked.indexOf("«"), marked.indexOf("»") - 1];
      const given = JSON.stringify([marked.replace(/[«»]/g, ""), start < 0 ? [] : [{ start, end, kind: "failed" }]]);
      const markup = await page.evaluate(
        `import("page/markdown.js").then((it) => it.renderMarkdown(...${given}).innerHTML)`,
      );
      return markup.replaceAll(' class="failed"', "");
    };
    for (const [name, [source, wanted]] of Object.entries(CASES)) {
      await t.test(name, async () => assert.equal(await render(source), wanted));
    }
    await t.test("a model that loops on one sign still has its answer shown", async () => {
      for (const sign of ["*", "> ", "- ", "[", "`", "*a _"]) {
        assert.match(await render(`${sign.repeat(10_000)}the end`), /the end/, sign);
      }
    });
  });
});
