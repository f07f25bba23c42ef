import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { cluster } from "radashi";
import { onCatalog, readCatalog } from "../support/catalog-stand-in.ts";
import { outside } from "../support/outside.ts";
import { pingRows, pingTasks, ROOT } from "../support/workspace.ts";

const DAYS = ["2026-07-23", "2026-08-22"];
const catalogOf = (day) => readCatalog(outside("catalog", `${day}.json.gz`));
const listOf = async (space, ...args) => JSON.parse((await space.run("models", ...args, "--json")).stdout);

async function followReadme(space) {
  const shortlist = await listOf(space, "--shortlist", "--add");
  assert.ok(shortlist.length >= 8 && shortlist.length <= 16);
  const dry = await space.run("pick", "--bar", "0.8", "--dry-run");
  const { calls } = await space.run("pick", "--bar", "0.8", "--max-cost", "2");
  assert.ok(calls.every(({ status }) => status === 200));
  return dry;
}

for (const day of DAYS) {
  test(`${day}: the README's commands run, also in a workspace made by init`, async (t) => {
    const [own, made] = [await onCatalog(t, pingRows(40), catalogOf(day)), await onCatalog(t, {}, catalogOf(day))];
    await made.run("init");
    for (const space of [own, made]) assert.doesNotMatch((await followReadme(space)).stderr, /Set aside/);
    assert.ok(own.summary().pick);
  });

  test(`${day}: every model that can be added is served by a healthy endpoint, as it was shown`, async (t) => {
    const space = await onCatalog(t, pingTasks(1), catalogOf(day), undefined, { trains: () => false });
    const offers = await listOf(space, "--free");
    assert.ok(offers.length > 280);
    for (const some of cluster(offers, 50)) await listOf(space, "--add", ...some.map(({ id }) => id));
    const { calls } = await space.run();
    assert.equal(calls.length, offers.length);
    for (const { model, endpoint } of calls) {
      const { price, takes, context_length } = offers.find(({ id }) => id === model);
      assert.ok(endpoint.pricing.prompt * 1e6 < price.input + 1e-9, model);
      assert.ok(endpoint.pricing.completion * 1e6 < price.output + 1e-9, model);
      assert.ok(endpoint.context_length >= context_length && endpoint.status === 0, model);
      assert.equal(endpoint.supported_parameters.includes("tools"), takes.includes("tools"), model);
    }
  });

  test(`${day}: the look-ups that are spared change no list`, async (t) => {
    const space = await onCatalog(t, {}, catalogOf(day));
    const all = await listOf(space);
    const isBeaten = (offer, at) =>
      all.slice(0, at).some((each) => each.intelligence_index >= offer.intelligence_index);
    const unbeaten = all.filter((offer, at) => offer.intelligence_index && !isBeaten(offer, at));
    assert.deepEqual(await listOf(space, "--shortlist"), unbeaten);
    assert.deepEqual(await listOf(space, "--limit", "12"), all.slice(0, 12));
    const cheap = all.filter(({ price }) => price.input <= 0.2);
    assert.deepEqual(await listOf(space, "--max-price", "0.2"), cheap);
  });
}

test("a month later, the same commands still run, although some pins are gone", async (t) => {
  const space = await onCatalog(t, pingRows(40), catalogOf(DAYS[0]));
  await followReadme(space);
  space.server.catalog = catalogOf(DAYS[1]);
  await followReadme(space);
  assert.ok(space.summary().pick);
});

test("every model in the shipped models.json is served on the later day", async (t) => {
  const shipped = Object.entries(JSON.parse(fs.readFileSync(`${ROOT}/models.json`, "utf8")));
  const real = Object.fromEntries(shipped.filter(([, { provider }]) => !provider));
  const space = await onCatalog(
    t,
    { "models.json": real, ...pingTasks(1, { tools: [{ name: "look" }] }) },
    catalogOf(DAYS[1]),
  );
  const { calls } = await space.run("--models", "all");
  assert.deepEqual(
    calls.map(({ endpoint }) => endpoint.status),
    Object.keys(real).map(() => 0),
  );
});
