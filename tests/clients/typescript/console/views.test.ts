// Each view, on one host and in order.

import assert from "node:assert/strict";
import { appendFileSync, readFileSync } from "node:fs";

import { approval, assertFits, button, call, editConfig, filter, go, inBrowser, link, mockServer, open, origin, pick, result, see, until } from "./browser.ts";

const config = process.env.CONFIG;

inBrowser("the link signs in, and its token leaves the address bar", async (page) => {
  assert.match(link, /#token=[0-9a-f]{64}$/);
  await page.goto(link);
  await see(page, "No calls yet");
  assert.equal(page.url(), `${origin}/ui`);
  await go(page, "Approvals");
  await see(page, "No call waits for approval");
});

inBrowser("plugins show asked against granted access, problems and a bad edit", async (page) => {
  await open(page, "Plugins");
  const row = (plugin, access) => page.getByRole("article", { name: `Plugin ${plugin}` }).getByRole("row", { name: access });
  assert.match(await row("net", "key-value storage").innerText(), /\tgranted\s+To remember/);
  await see(page.locator(".grants"), "key-value storage");
  await page.getByText("5 optional needs that are not granted").click();
  assert.match(await row("net", "https://localhost").innerText(), /not granted\s+To reach a mock by name/);
  assert.match(await row("net", "the variable SPARE").innerText(), /unused/);
  assert.match(await row("raw", "write /data").innerText(), /not granted[^]*To grant it, set this in \[plugins.raw\]:\s+dirs = /);
  await see(page.locator(".notice", { hasText: "Plugin absent" }), "not loaded");

  const good = readFileSync(config);
  appendFileSync(config, "misspelt = 1\n");
  await see(page.locator(".notice", { hasText: "The last edit" }), "misspelt");
  editConfig(() => good);
  await page.getByText("The last edit").waitFor({ state: "detached" });
});

inBrowser("calls arrive live, with receipts, refusals, filters and charts", async (page) => {
  const { url } = await mockServer("hello");
  const [rows, receipt] = [page.getByRole("table", { name: "Calls" }).locator("tbody tr"), page.getByRole("complementary", { name: "Receipt" })];
  const shows = (count) => until(async () => (await rows.count()) === count);
  await open(page, "Activity");
  await call("raw_say", {});
  const refused = await call("net_fetch", { url });
  await rows.filter({ hasText: "1 refused" }).click();
  await see(receipt, refused.receipt.call_id);
  await see(receipt, "the origin is not granted");
  await see(page.getByRole("figure", { name: "Calls per second" }), "2 calls");
  await see(page.getByRole("figure", { name: "Errors per second" }), "50%");
  assert.equal(await page.locator("rect.errors").count(), 1);
  assert.match(await page.locator("path.p95_ms").getAttribute("d"), /^M[\d. ]+h0/);
  await button(page, "1 hour").click();
  await see(page.getByRole("figure", { name: "Calls per minute" }), "2 calls");

  for (const [name, value, count] of [["tool", "raw_say", 1], ["plugin", "net", 1], ["outcome", "ok", 1], ["caller", "(local)", 0]]) {
    const [control, isTyped] = [filter(page, `Filter by ${name}`), ["tool", "plugin"].includes(name)];
    await (isTyped ? control.fill(value) : control.selectOption({ label: value }));
    await shows(count);
    if (count === 0) await see(page, "No call matches");
    await (isTyped ? control.fill("") : control.selectOption({ index: 0 }));
    await shows(2);
  }
  await page.getByLabel("Refusals").check();
  await shows(1);
  await page.getByLabel("Refusals").uncheck();

  // The line that the receipt suggests does grant it.
  appendFileSync(config, `${await receipt.locator(".fix pre").innerText()}\n`);
  await see(receipt, "Today's config allows this.");
  await until(async () => !(await call("net_fetch", { url })).is_error);
  await rows.filter({ hasText: "1 request" }).getByRole("button").press("Enter");
  await see(receipt, `GET ${url}/`);

  await button(page, "Pause").click();
  const polled = () => page.waitForResponse(`${origin}/admin/plugins`);
  await polled().then(polled);
  for (let count = 0; count < 50; count++) await call("raw_say", {});
  await polled().then(polled);
  assert.equal(await rows.filter({ hasText: "raw_say" }).count(), 1);
  await button(page, "Resume").click();
  await until(async () => (await rows.filter({ hasText: "raw_say" }).count()) === 50);
  await button(page, "Older").click();
  await see(rows, "net_fetch");
});

inBrowser("a form made from the schema sends what was typed", async (page) => {
  await open(page, "Try a tool");
  await pick(page, "raw_form");
  await button(page, "Run").click();
  await see(result(page), '{"title":""}');
  await page.getByLabel("title").fill('Say "hi"\nthere');
  await page.getByLabel("serial").fill("9007199254740993");
  await page.getByLabel("size").selectOption("large");
  await page.getByLabel("urgent").selectOption("false");
  await page.getByLabel("tags").fill("a\nb");
  await page.getByLabel("city").fill("Oslo");
  await page.getByLabel("extra").fill("[1,");
  assert.equal(await page.locator("textarea:invalid").count(), 1);
  await page.getByLabel("extra").fill("[1, null]");
  await button(page, "Run").press("Enter");
  await see(result(page), String.raw`{"title":"Say \"hi\"\nthere","serial":9007199254740993,"size":"large","urgent":false,"tags":["a","b"],"place":{"city":"Oslo"},"extra":[1,null]}`);

  await page.getByLabel("Edit as JSON").check();
  assert.match(await page.getByLabel("Input as JSON").inputValue(), /9007199254740993/);
  await page.getByLabel("Input as JSON").fill("{}");
  await button(page, "Run").click();
  await see(result(page), "invalid_input");

  await pick(page, "raw_say");
  const png = await page.screenshot({ clip: { x: 0, y: 0, width: 8, height: 8 } });
  await page.getByLabel("Input as JSON").fill(JSON.stringify({ content: [{ image: ["image/png", png.toString("base64")] }] }));
  await button(page, "Run").click();
  await until(() => result(page).getByRole("img").evaluate((image) => image.naturalWidth === 8));
});

inBrowser("a tried call waits for approval, which the keyboard can give, and is in the audit", async (page) => {
  await open(page, "Try a tool");
  await page.getByLabel("Tool", { exact: true }).selectOption("raw_erase");
  await see(page, "Erases for good.");
  await button(page, "Run").click();
  await result(page).getByRole("link", { name: "Approvals" }).click();
  const approve = button(approval(page, "(local)"), "Approve");
  await until(async () => {
    await page.keyboard.press("Tab");
    return approve.evaluate((element) => element === document.activeElement);
  });
  await page.keyboard.press("Space");
  await see(approval(page, "(local)"), "Approved");
  await go(page, "Try a tool");
  await see(result(page), /^ok$/);
  await go(page, "Activity");
  await page.getByRole("row", { name: /raw_erase \(local\) ok/ }).waitFor();
});

inBrowser("every view follows the colour scheme, and fits a phone", async (page) => {
  await page.goto(link);
  const colour = () => page.evaluate(() => getComputedStyle(document.body).color);
  const light = await colour();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await colour(), light);
  const views = {
    Activity: "raw_erase",
    Conversations: "(local)",
    Approvals: "No call waits",
    Plugins: "To remember",
    Bridges: "No bridged servers",
    Spending: "(local)",
    "Try a tool": "Edit as JSON",
  };
  for (const [view, text] of Object.entries(views)) {
    await go(page, view);
    await see(page, text);
    await assertFits(page);
  }
});

inBrowser("the page says when the host cannot be reached, and recovers", async (page) => {
  await open(page, "Activity");
  await see(page, "Latency");
  await page.context().setOffline(true);
  await see(page, "The host cannot be reached");
  await page.context().setOffline(false);
  await page.getByText("The host cannot be reached").waitFor({ state: "hidden" });
  process.kill(Number(process.env.HOST_PID));
  await see(page, "Not connected");
});
