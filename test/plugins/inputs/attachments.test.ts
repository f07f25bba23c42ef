import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { pathToFileURL } from "node:url";
import iconv from "iconv-lite";
import { assertFaults, datasetTask, echoed, filesFor, refusalOf, refused } from "../../support/input.ts";
import { byTask } from "../../support/results.ts";
import { RUBRIC, scripted } from "../../support/scripted.ts";
import { xlsx } from "../../support/sheets.ts";
import { standIn } from "../../support/stand-in.ts";
import { catalog, pingTasks, workspace } from "../../support/workspace.ts";

const image = (signature, size = 300) => Buffer.concat([Buffer.from(signature, "latin1"), randomBytes(size)]);
const PNG = "\x89PNG\r\n\x1a\n";
const inline = (type, bytes) => ({
  type: "image_url",
  image_url: { url: `data:image/${type};base64,${bytes.toString("base64")}` },
});
const filesUnder = (folder) =>
  fs
    .readdirSync(folder, { recursive: true })
    .map((name) => path.join(folder, name))
    .filter((file) => fs.statSync(file).isFile());

test("images go in order with the last user message, typed by their bytes; an address is passed on", async (t) => {
  const bytes = { png: image(PNG), jpeg: image("\xff\xd8\xff\xe0"), gif: image("GIF89a"), webp: image("RIFF1234WEBP") };
  const url = "https://images.invalid/a.png";
  const earlier = [
    { role: "user", content: "hi" },
    { role: "assistant", content: "hello" },
  ];
  const { server } = await echoed(t, {
    ...filesFor(bytes, (type, content) => ({ [`shots/${type} 1.png`]: content })),
    "tasks/look.json": {
      messages: [...earlier, { role: "user", content: "look" }],
      images: [...Object.keys(bytes).map((type) => `../shots/${type} 1.png`), url],
    },
  });
  const parts = Object.entries(bytes).map(([type, content]) => inline(type, content));
  assert.deepEqual(server.calls[0].body.messages, [
    ...earlier,
    { role: "user", content: [{ type: "text", text: "look" }, ...parts, { type: "image_url", image_url: { url } }] },
  ]);
});

test("each row sends its own image, equal images are stored once, and a changed one is asked again", async (t) => {
  const [first, second, third] = [image(PNG), image(PNG), image(PNG)];
  const { server, space } = await echoed(t, {
    ...datasetTask("rows", "csv", "q,file\na,a.png\nb,b.png\nc,copy.png\n", { images: ["../data/{{ file }}"] }),
    ...{ "data/a.png": first, "data/b.png": second, "data/copy.png": first },
  });
  const sent = () => server.calls.splice(0).map(({ prompt, body }) => [prompt, body.messages[0].content[1]]);
  assert.deepEqual(Object.fromEntries(sent()), {
    a: inline("png", first),
    b: inline("png", second),
    c: inline("png", first),
  });
  assert.equal(filesUnder(space.at("runs", space.runs()[0], "images")).length, 2);

  space.write({ "data/b.png": third });
  assert.equal((await space.cli()).code, 0);
  assert.deepEqual(sent(), [["b", inline("png", third)]]);
});

test("a file that is outside the workspace, missing or no image is not sent", async (t) => {
  const server = await standIn(t);
  const other = workspace({ "private.png": image(PNG) });
  const outside = other.at("private.png");
  const relative = `../../${path.basename(other.folder)}/private.png`;
  const cases = {
    relative: [relative, /outside the workspace/],
    absolute: [outside, /outside the workspace/],
    link: ["linked.png", /outside the workspace/],
    folder: ["linked/private.png", /outside the workspace/],
    address: [pathToFileURL(outside).href, /the image "file:/],
    missing: ["lost.png", /"lost\.png" does not exist/],
    text: ["notes.png", /is not a PNG, JPEG, GIF or WebP/],
    directory: ["../data", /is not a (file|PNG)/],
  };
  const space = workspace(
    {
      "models.json": catalog("alpha"),
      "tasks/notes.png": "not a picture",
      ...filesFor(cases, (name, [file]) => ({ [`tasks/${name}.json`]: { prompt: "p", images: [file] } })),
      ...datasetTask("row", "csv", `q\n${relative}\n`, { images: ["{{ q }}"] }),
    },
    server,
  );
  fs.symlinkSync(outside, space.at("tasks/linked.png"));
  fs.symlinkSync(other.folder, space.at("tasks/linked"));
  assertFaults(await refusalOf(space, server), { ...cases, row: [/row\.csv: row 2: .*outside the workspace/] });
});

const PDF = Buffer.from("%PDF-1.4\n%\xe2\xe3\xcf\xd3\nan invoice\n%%EOF\n", "latin1");
const PDF_PART = {
  type: "file",
  file: { filename: "b.pdf", file_data: `data:application/pdf;base64,${PDF.toString("base64")}` },
};
const reading = (...input_modalities) => ({ input_modalities });
const engineOf = ({ body }) =>
  body.plugins
    .filter(({ id }) => id === "file-parser")
    .map(({ pdf }) => pdf.engine)
    .join();

test("a folder of invoices, as text and as PDF, is named by a sheet's rows and graded field by field", async (t) => {
  const [date, postcode] = [
    { value: 45356, format: "yyyy-mm-dd" },
    { value: 2116, format: "00000" },
  ];
  const total = { formula: "100*1.19", value: 119, format: "0.00" };
  const rows = [
    ["Invoices, March"],
    [],
    ["id", "file", "expected.date", "expected.postcode", "expected.total"],
    ...[
      ["text", "a.txt"],
      ["pdf", "b.pdf"],
      ["again", "copy.pdf"],
    ].map((row) => [...row, date, postcode, total]),
  ];
  const files = {
    "invoices/list.xlsx": xlsx({ March: rows }),
    "invoices/a.txt": iconv.encode("Müller & Söhne, Köln\r\nGebühr für März: 119 €\r\n", "windows-1252"),
    ...{ "invoices/b.pdf": PDF, "invoices/copy.pdf": PDF },
    "tasks/bills.json": {
      dataset: "invoices/list.xlsx",
      prompt: "Read it.",
      files: ["{{ file }}"],
      checker: { type: "json_fields" },
    },
  };
  const answer = ({ body }) => {
    const postcode = body.messages[0].content[1].file?.filename === "copy.pdf" ? "2116" : "02116";
    return JSON.stringify({ date: "2024-03-05", postcode, total: 119 });
  };
  const space = await scripted(t, files, answer, { models: { "acme/alpha-1": reading("text", "file") } });
  const { calls } = await space.run("--trials", "2", "--concurrency", "1");
  assert.deepEqual(
    byTask(space.records(), ({ score }) => Math.round(score * 3)),
    { "bills/text": 3, "bills/pdf": 3, "bills/again": 2 },
  );
  assert.deepEqual(
    calls.slice(0, 2).map((call) => [call.body.messages[0].content[1], engineOf(call)]),
    [
      [{ type: "text", text: '<file name="a.txt">\nMüller & Söhne, Köln\nGebühr für März: 119 €\n</file>' }, ""],
      [PDF_PART, "native"],
    ],
  );
  assert.equal(filesUnder(space.at("runs", space.runs()[0], "files")).length, 2);
  const holding = filesUnder(space.at("runs")).filter((file) =>
    /an invoice|JVBERi0|S.{1,2}hne/.test(fs.readFileSync(file, "latin1")),
  );
  assert.equal(holding.length, 2);
});

test("a model or a judge with no PDF reader is a fault before any spend, unless it names an engine", async (t) => {
  const task = { prompt: "Read it.", files: ["b.pdf", "a.txt"], ...RUBRIC };
  const models = { "acme/alpha-1": reading("text"), "acme/judge-1": reading("text") };
  const space = await scripted(t, { "tasks/bill.json": task, "b.pdf": PDF, "a.txt": "Notes" }, undefined, { models });
  const stderr = await refusalOf(space, space.server, ["--judge", "judge"]);
  assert.deepEqual(stderr.match(/^model \w+(?=: cannot read PDFs, which bill sends.*"pdf_engine")/gm), [
    "model alpha",
    "model judge",
  ]);

  const { alpha, judge } = catalog("alpha", "judge");
  const own = { extra_body: { plugins: [{ id: "web" }] } };
  space.write({
    "models.json": {
      alpha: { ...alpha, pdf_engine: "cloudflare-ai", params: own },
      judge: { ...judge, pdf_engine: "mistral-ocr" },
    },
  });
  const { calls } = await space.run("--models", "alpha", "--judge", "judge");
  assert.deepEqual(calls.map(engineOf), ["cloudflare-ai", "mistral-ocr"]);
  assert.deepEqual(calls[0].body.plugins[0], { id: "web" });
  for (const { body } of calls) {
    assert.deepEqual(body.messages[0].content.slice(1), [
      PDF_PART,
      { type: "text", text: '<file name="a.txt">\nNotes\n</file>' },
    ]);
  }
});

test("runs whose PDFs were read by different engines are not merged as one model's", async (t) => {
  const space = await scripted(t, { ...pingTasks(2, { files: ["b.pdf"] }), "b.pdf": PDF });
  for (const [task, pdf_engine] of Object.entries({ t01: "cloudflare-ai", t02: "mistral-ocr" })) {
    space.write({ "models.json": { alpha: { ...catalog("alpha").alpha, pdf_engine } } });
    await space.run("--tasks", task);
  }
  const { stdout } = await space.cli("show", ...space.runs(), "--json");
  assert.equal(JSON.parse(stdout).models[0].trials, 1);
});

test("a row lists its files, or has none, and an edited file is asked about again", async (t) => {
  const csv = 'q,docs\ntwo,"[""a.txt"", ""b.png""]"\none,a.txt\nnone,\n';
  const files = {
    ...datasetTask("rows", "csv", csv, { files: "{{ docs }}" }),
    "data/a.txt": "A",
    "data/b.png": image(PNG),
  };
  const space = await scripted(t, files);
  const kinds = ({ calls }) =>
    calls
      .map(({ body }) =>
        [body.messages[0].content]
          .flat()
          .map((part) => part.type ?? part)
          .join(),
      )
      .sort();
  assert.deepEqual(kinds(await space.run()), ["none", "text,text", "text,text,image_url"]);
  space.write({ "data/a.txt": "B" });
  assert.deepEqual(kinds(await space.run()), ["text,text", "text,text,image_url"]);
});

test("a file that is private, or neither text nor PDF, is not sent", async (t) => {
  const cases = {
    outside: [workspace({ "a.txt": "private" }).at("a.txt"), /is outside the workspace/],
    keys: [".env", /holds keys/],
    word: ["a.docx", /is not a text file, a PDF or an image/],
    binary: ["a.bin", /is not a text file/],
    pointer: ["a.pdf", /is not a PDF/],
    address: ["https://files.invalid/a.pdf", /is an address/],
  };
  const stderr = await refused(t, {
    ...filesFor(cases, (name, [file]) => ({ [`tasks/${name}.json`]: { prompt: "p", files: [file] } })),
    ...{ ".env": "A=b", "a.docx": "PK\x03\x04", "a.bin": "\x7fELF\0\0", "a.pdf": "version 1" },
  });
  assertFaults(stderr, cases);
});
