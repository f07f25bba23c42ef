import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import test from "node:test";
import { pathToFileURL } from "node:url";
import { assertFaults, datasetTask, echoed, filesFor, refusalOf } from "../../support/input.ts";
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

test("a 2 MB image and 300 trials fit a 256 MB heap, and the image is not stored per trial", async (t) => {
  const bytes = image(PNG, 2 * 1024 * 1024);
  const { url } = inline("png", bytes).image_url;
  const server = await standIn(t, ({ body }) => {
    const [{ content }] = body.messages.splice(0); // Or the stand-in would hold 800 MB.
    return content[1].image_url.url === url ? "pong" : "another image";
  });
  const files = { "models.json": catalog("alpha"), ...pingTasks(1, { images: ["big.png"] }), "tasks/big.png": bytes };
  const space = workspace(files, server);
  const env = { NODE_OPTIONS: "--max-old-space-size=256" };
  const { code, stderr } = await space.cli("--trials", "300", { env });
  assert.equal(code, 0, stderr);
  assert.equal(space.summary().models[0].passed, 300);
  assert.match(space.readRun("report.html"), /<\/html>\s*$/);
  // One copy as a file, one in base64 in the self-contained page, and the records.
  const stored = filesUnder(space.at("runs")).reduce((total, file) => total + fs.statSync(file).size, 0);
  assert.ok(stored < 3.5 * bytes.length, `${stored} bytes`);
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
