// Trying a tool: nested forms, what becomes of typed input, and which tool runs.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { approval, assertFits, button, editConfig, go, inBrowser, isInView, open, pick, result, see, site, until } from "./browser.ts";

const field = (scope, name) => scope.getByLabel(name, { exact: true });

inBrowser("a list of objects is a nested form, and its result comes into view", async (page) => {
  await open(page, "Try a tool");
  await pick(page, "apply_patch");
  const items = page.getByRole("group", { name: "operations item" });
  for (const [index, name] of ["one", "unwanted", "two"].entries()) {
    if (index > 0) await button(page, "Add to operations").click();
    await field(items.nth(index), "type").selectOption("create_file");
    await field(items.nth(index), "path").fill(name);
    await field(items.nth(index), "diff").fill(`+${name}`);
  }
  await button(page, "Remove").nth(1).click();
  await assertFits(page);
  // The second run fails, since the files exist by then.
  for (const [width, outcome] of [[1280, /^ok$/], [390, /^invalid_input$/]]) {
    await page.setViewportSize({ width, height: 600 });
    await button(page, "Run").click();
    await see(result(page), outcome);
    assert.ok(await isInView(result(page).getByRole("heading", { name: "Result of apply_patch" })), `at ${width} px`);
  }
  assert.deepEqual(["one", "two"].map((name) => readFileSync(`${site}/data/${name}`, "utf8")), ["one", "two"]);
  assert.throws(() => readFileSync(`${site}/data/unwanted`), { code: "ENOENT" });
});

inBrowser("alternatives are a choice of forms", async (page) => {
  await open(page, "Try a tool");
  await pick(page, "draw_shapes");
  await button(page, "Add to shapes").click();
  await page.getByLabel("Kind of shapes item").selectOption({ label: "square" });
  await field(page, "side").fill("1.50");
  await button(page, "Run").click();
  await see(result(page), '{"shapes":[{"kind":"square","side":1.50}]}');
  await page.getByLabel("Edit as JSON").check();
  await page.getByLabel("Input as JSON").fill('{"shapes": [{"kind": "square"}, {"radius": 2, "kind": "circle"}]}');
  await page.getByLabel("Edit as JSON").uncheck();
  assert.equal(await field(page, "radius").inputValue(), "2");
});

inBrowser("switching between the fields and JSON, or between tools, loses nothing", async (page) => {
  await open(page, "Try a tool");
  await pick(page, "raw_form");
  const [toggle, json] = [page.getByLabel("Edit as JSON"), page.getByLabel("Input as JSON")];
  await toggle.check();
  await json.fill('{"title": "a\\nb", "serial": 9007199254740993, "tags": ["x", "y"], "place": {"city": "Oslo"}, "extra": [1.0]}');
  await toggle.uncheck();
  await pick(page, "raw_say");
  await pick(page, "raw_form");
  const values = await Promise.all(["title", "serial", "tags", "city", "extra"].map((name) => field(page, name).inputValue()));
  assert.deepEqual(values, ["a\nb", "9007199254740993", "x\ny", "Oslo", "[1.0]"]);

  await toggle.check();
  for (const [text, why] of [['{"title": "a", "unlisted": 1}', "cannot hold all"], ['{"title": 1}', "cannot hold all"], ['{"title": ', "not valid JSON"]]) {
    await json.fill(text);
    await toggle.click();
    await see(page, why);
    assert.deepEqual([await toggle.isChecked(), await json.inputValue()], [true, text]);
  }
});

inBrowser("a result names its tool, also if another was chosen while it ran", async (page) => {
  await open(page, "Try a tool");
  await pick(page, "raw_erase");
  await button(page, "Run").click();
  await field(page, "Tool").selectOption("raw_form");
  await field(page, "title").waitFor();
  assert.ok(await button(page, "Run").isDisabled());
  assert.ok(await button(page, "Cancel raw_erase").isVisible());
  await go(page, "Approvals");
  await button(approval(page, "raw_erase"), "Approve").click();
  await go(page, "Try a tool");
  await see(result(page), /^ok$/);
  assert.equal(await result(page).getByRole("heading", { level: 2 }).innerText(), "Result of raw_erase");
  assert.match(page.url(), /#try\/raw_form$/);
});

inBrowser("a link that is followed while the view is still choosing its first tool wins", async (page) => {
  await open(page, "Plugins");
  await see(page, "draw_shapes");
  const { promise: released, resolve: release } = Promise.withResolvers();
  await page.route("**/admin/plugins", (route) => released.then(() => route.continue()));
  await go(page, "Try a tool");
  await field(page, "Tool").waitFor();
  // A browser announces a new address some time after it has changed. Here the host's answer comes in between.
  await page.evaluate(() => history.pushState(null, "", "#try/draw_shapes"));
  release();
  await field(page, "path").waitFor();
  await page.evaluate(() => dispatchEvent(new HashChangeEvent("hashchange")));
  assert.match(page.url(), /#try\/draw_shapes$/);
  await button(page, "Add to shapes").waitFor();
});

inBrowser("the form says when a reload has removed its tool, and keeps what was typed", async (page) => {
  await open(page, "Try a tool");
  await field(page, "path").fill("typed");
  assert.match(page.url(), /#try\/apply_patch$/);
  editConfig((text) => text.replace("[plugins.apply_patch]", "[plugins.renamed]"));
  await see(page, "The host has no tool apply_patch now");
  assert.ok(await button(page, "Run").isDisabled());
  assert.equal(await field(page, "Tool").inputValue(), "apply_patch");
  editConfig((text) => text.replace("[plugins.renamed]", "[plugins.apply_patch]"));
  await until(() => button(page, "Run").isEnabled());
  assert.equal(await field(page, "path").inputValue(), "typed");
});
