// Finding old calls in a large audit, and sharing what was found.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { approval, assertFits, button, call, editConfig, filter, go, hasCount, inBrowser, isInView, link, open, origin, receipt, rowsOf, see, share, until } from "./browser.ts";

const former = { "x-api-key": "the-key-of-the-former", "toolcell-user": "user-1" };
const paramsOf = (page) => Object.fromEntries(new URLSearchParams(new URL(page.url()).hash.split("?")[1]));

/** Waits for the next whole second, so that the calls before and after it are in different seconds. */
async function nextSecond() {
  const second = Math.ceil((Date.now() + 1) / 1000) * 1000;
  while (Date.now() < second) await sleep(second - Date.now());
  return second;
}

/** As it is typed in the browser's zone, which is 5.5 hours ahead. The control drops seconds that are zero. */
const local = (ms) => new Date(ms + 5.5 * 3_600_000).toISOString().slice(0, 19).replace(/:00$/, "");

await call("raw_say", {}, former);
const since = await nextSecond();
await call("raw_say", {}, former);
const failed = await call("raw_say", { fail: ["failed", "The disk is full."] }, former);
await call("net_setting", { name: "unknown" }, former);
await call("raw_say", {});
const end = await nextSecond();
await call("raw_say", {}, former);
await Promise.all(Array.from({ length: 6 }, async () => {
  for (let count = 0; count < 350; count++) assert.equal((await call("raw_say", {})).is_error, false);
}));
editConfig((text) => text.replace(/\[callers\.former\]\n.*\n.*\n/, ""));

inBrowser("a removed caller's failure is found by time, behind 2,100 newer calls, and its link can be shared", async (page) => {
  await open(page, "Activity");
  const rows = rowsOf(page, "Calls");
  await filter(page, "Filter by caller").selectOption({ label: "former (removed)" });
  await hasCount(rows, 5);
  await filter(page, "From").fill(local(since));
  await filter(page, "Until").fill(local(end));
  await hasCount(rows, 3);
  await rows.filter({ hasText: "tool_error" }).click();
  await see(receipt(page), "The disk is full.");
  await page.getByLabel("Any error").check();
  await until(async () => (await rows.filter({ hasText: /ok/ }).count()) === 0);
  const found = await rows.allInnerTexts();
  assert.equal(paramsOf(page).since, new Date(since).toISOString());
  await assertFits(page);

  await page.reload();
  for (const tab of [page, await share(page)]) {
    await see(receipt(tab), "The disk is full.");
    assert.deepEqual(await rowsOf(tab, "Calls").allInnerTexts(), found);
    assert.equal(await filter(tab, "From").inputValue(), local(since));
    assert.equal(await filter(tab, "Filter by caller").inputValue(), "former");
    assert.equal(tab.url(), page.url());
  }
  await page.goBack();
  await hasCount(rows, 3);
  assert.equal(await page.getByLabel("Any error").isChecked(), false);

  await button(page, "Clear filters").click();
  await hasCount(rows, 50);
  await page.getByLabel("Refusals").check();
  await hasCount(rows, 1);
  await see(rows, "net_setting");
});

inBrowser("pages turn both ways and survive a reload, and Back undoes a whole word", async (page) => {
  await open(page, "Activity");
  const rows = rowsOf(page, "Calls");
  /** The rows look alike, so a page is known by the record in its first row. */
  async function firstRecord() {
    await button(page, "Older").click({ trial: true });
    await rows.first().click();
    return Number(paramsOf(page).call);
  }
  await button(page, "Older").click();
  const second = await firstRecord();
  assert.ok(await button(page, "Newer").isEnabled());
  await button(page, "Older").click();
  await page.reload();
  assert.equal(await firstRecord(), second - 50);
  await button(page, "Newer").click();
  assert.equal(await firstRecord(), second);
  await button(page, "Newest").click();
  assert.equal(await firstRecord(), second + 50);
  assert.ok(await button(page, "Newer").isDisabled());

  await filter(page, "Filter by user").pressSequentially("user-1");
  await hasCount(rows, 5);
  await page.goBack();
  await hasCount(rows, 50);
  assert.equal(await filter(page, "Filter by user").inputValue(), "");
});

inBrowser("a click on a chart lists the calls of that time", async (page) => {
  await open(page, "Activity");
  await button(page, "1 hour").click();
  // The bars move when a minute ends, which can be between measuring one and clicking it.
  await until(async () => {
    const bar = await page.getByRole("figure", { name: "Errors per minute" }).locator("rect.errors").first().boundingBox();
    if (bar) await page.mouse.click(bar.x + bar.width / 2, bar.y + bar.height / 2);
    return Date.parse(paramsOf(page).since) < end;
  });
  await see(rowsOf(page, "Calls"), "tool_error");
  const { since: from, until: to, errors, range } = paramsOf(page);
  assert.deepEqual([Date.parse(to) - Date.parse(from), errors, range], [60_000, "true", "1h"]);
  assert.equal(await filter(page, "From").inputValue(), local(Date.parse(from)));
  await hasCount(page.locator(".tip.chosen"), 3);
});

inBrowser("a call's id finds its record, and a mistyped link says what is wrong", async (page) => {
  await page.setViewportSize({ width: 390, height: 800 });
  await page.goto(link);
  const id = failed.receipt.call_id;
  await page.goto(`${origin}/ui#activity?call=${id}`);
  await until(() => isInView(receipt(page).getByText("The disk is full.")));
  await filter(page, "Filter by call id").fill(id);
  await hasCount(rowsOf(page, "Calls"), 1);
  await page.goto(`${origin}/ui#activity?since=yesterday&call=../plugins`);
  await see(page, "These filters cannot be used");
  await see(receipt(page), "Not in the audit");
  assert.ok(await page.locator("#trouble").isHidden());
});

inBrowser("a refused call's record has the approver's reason", async (page) => {
  await open(page, "Approvals");
  const answer = call("raw_erase", {});
  await approval(page, "raw_erase").getByLabel("Reason").fill("Archive it instead.");
  await button(approval(page, "raw_erase"), "Refuse").click();
  await answer;
  await go(page, "Activity");
  await rowsOf(page, "Calls").filter({ hasText: "denied" }).filter({ hasText: "raw_erase" }).click();
  await see(receipt(page), "Archive it instead.");
});
