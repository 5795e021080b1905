// Markup in every place that a plugin, a caller or a model can write to.

import assert from "node:assert/strict";
import { appendFileSync } from "node:fs";

import { approval, button, call, go, inBrowser, open, pick, receipt, result, see, until } from "./browser.ts";

const markup = (place) => `<img src=x onerror=alert(1)><b>${place}</b>`;

async function staysText(scope, ...places) {
  for (const place of places) await see(scope, markup(place));
  assert.equal(await scope.locator("img, b").count(), 0);
}

inBrowser("in a definition and a result", async (page) => {
  await open(page, "Try a tool");
  await pick(page, "raw_marked");
  await page.getByText("Schema", { exact: true }).click();
  await staysText(page.locator("main"), "description", "property", "help");
  const options = await page.getByLabel(markup("property")).locator("option").allTextContents();
  assert.deepEqual(options, ["–", markup("choice")]);

  await pick(page, "raw_say");
  const content = [{ text: markup("text") }];
  const found = [{ search_result: ["javascript:alert(1)", markup("title"), [markup("passage")]] }];
  for (const [order, ...places] of [
    [{ content, structured: JSON.stringify({ a: markup("structured") }) }, "text", "structured"],
    [{ content: found }, "title", "passage"],
    [{ fail: ["failed", markup("error")] }, "error"],
  ]) {
    await page.getByLabel("Input as JSON").fill(JSON.stringify(order));
    await button(page, "Run").click();
    await staysText(result(page), ...places);
    assert.equal(await result(page).locator("a:not([href^='#conversations'])").count(), 0);
  }
});

inBrowser("in an input and a refusal", async (page) => {
  await open(page, "Approvals");
  const answer = call("raw_erase", { [markup("key")]: markup("value") });
  await staysText(approval(page, "raw_erase"), "key", "value");
  await button(approval(page, "raw_erase"), "Refuse").click();
  await answer;

  await call("net_setting", { name: `${markup("target")}\u202e` });
  await go(page, "Activity");
  await button(page, "raw_erase").click();
  await staysText(receipt(page), "key", "value");
  await button(page, "net_setting").click();
  await staysText(page.locator(".refusal"), "target");
  assert.doesNotMatch(await receipt(page).textContent(), /\u202e/);
});

inBrowser("in a need, a load problem and a bad edit", async (page) => {
  await open(page, "Plugins");
  appendFileSync(process.env.CONFIG, `"${markup("edit")}" = 1\n`);
  await see(page, "<b>why</b>");
  await staysText(page.locator("main"), "problem", "edit");
});

inBrowser("and the policy would stop a script that tried to make markup", async (page, faults) => {
  await open(page, "Plugins");
  await assert.rejects(page.evaluate(() => (document.body.innerHTML = "<b>")), /TrustedHTML/);
  await until(() => faults.length > 0);
  assert.deepEqual(faults.splice(0), ["breach of require-trusted-types-for"]);
});
