// The queue: what a person sees, and what a click decides.

import assert from "node:assert/strict";

import { approval, button, call, inBrowser, open, see } from "./browser.ts";

inBrowser("the input is shown exactly and whole", async (page) => {
  await open(page, "Approvals");
  const long = `${"x".repeat(100_000)}end`;
  const input = String.raw`{"n":18446744073709551615,"2":"a\u202eb\udb40\udc41","1":"  \\u0041","long":"${long}"}`;
  const answer = call("raw_erase", input);
  const card = approval(page, "raw_erase");
  await button(card, "Exact JSON").click();
  assert.equal(await card.locator("pre").textContent(), input);
  assert.deepEqual(await card.locator("mark").allTextContents(), [String.raw`\u202e`, String.raw`\udb40\udc41`]);
  assert.ok(await card.locator("pre").evaluate((pre) => pre.scrollHeight <= pre.clientHeight && pre.scrollWidth <= pre.clientWidth));
  assert.equal(await page.title(), "(1) toolcell");

  await card.getByLabel("Reason").fill("Not on a Friday.");
  await page.keyboard.press("Enter");
  await see(card, "Refused");
  const { error } = await answer;
  assert.equal(error.code, "denied");
  assert.match(error.message, /Not on a Friday\./);
});

inBrowser("no card moves when others arrive or are settled, so a second click approves nothing", async (page) => {
  await page.setViewportSize({ width: 1280, height: 1600 });
  await open(page, "Approvals");
  const [answers, places] = [{}, {}];
  const place = (name) => button(approval(page, name), "Approve").boundingBox();
  for (const name of ["alpha", "bravo", "charlie"]) {
    answers[name] = call("raw_erase", { name });
    places[name] = await place(name);
  }

  const elsewhere = await page.context().newPage();
  await open(elsewhere, "Approvals");
  await button(approval(elsewhere, "alpha"), "Refuse").click();
  await elsewhere.close();
  await see(approval(page, "alpha"), "No longer waiting");
  await button(approval(page, "bravo"), "Approve").click();
  await see(approval(page, "bravo"), "Approved");
  await page.mouse.down();
  await page.mouse.up();
  for (const name of Object.keys(places)) assert.deepEqual(await place(name), places[name]);

  // Clearing does move the card that is left, so for a moment it cannot be approved.
  const afterClearing = await button(page, "Clear settled").evaluate((clear) => {
    clear.click();
    return [...document.querySelectorAll("article .primary")].map((approve) => approve.disabled);
  });
  assert.deepEqual(afterClearing, [true]);
  await button(approval(page, "charlie"), "Refuse").click();
  const outcomes = (await Promise.all(Object.values(answers))).map(({ error }) => error?.code ?? "ok");
  assert.deepEqual(outcomes, ["denied", "ok", "denied"]);
});
