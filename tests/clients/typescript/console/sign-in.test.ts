// With a configured token, which the page must ask for, and then with a generated one.

import assert from "node:assert/strict";
import { rmSync } from "node:fs";

import { assertFits, button, editConfig, inBrowser, link, origin, see, site, toolcell, until } from "./browser.ts";

async function enter(page, token) {
  await page.getByLabel("Operator's token").waitFor();
  await page.keyboard.type(token);
  await page.keyboard.press("Enter");
}

inBrowser("only the operator's token signs in, until signing out", async (page) => {
  assert.equal(link, `${origin}/ui`);
  await page.goto(`${link}/`);
  for (const wrong of [process.env.CALLER_KEY, "ключ"]) {
    const refused = page.waitForResponse((response) => response.status() === 401);
    await enter(page, wrong);
    await refused;
    await see(page, "does not accept that token");
  }
  await enter(page, process.env.TOKEN);
  await see(page, "No calls yet");
  await page.reload();
  await see(page, "No calls yet");
  assert.deepEqual(await page.context().cookies(), []);

  await button(page, "Sign out").click();
  assert.equal(await page.locator("main *").count(), 0);
  await page.reload();
  await page.getByLabel("Operator's token").waitFor();
});

inBrowser("the host's root leads to the console", async (page) => {
  await page.goto(`${origin}/`);
  assert.equal(page.url(), link);
  await page.getByLabel("Operator's token").waitFor();
});

inBrowser("the whole link signs in, also after the token's file was deleted", async (page) => {
  const printed = () => toolcell("console", "--listen", new URL(origin).host);
  editConfig((text) => text.replace(/\[admin\]\n.*\n/, ""));
  await until(async () => (await fetch(`${origin}/admin/plugins`, { headers: { authorization: `Bearer ${process.env.TOKEN}` } })).status === 401);
  const first = printed();
  await page.goto(link);
  await enter(page, first);
  await see(page, "No calls yet");

  await page.goto(`${origin}/ui#activity?user=user-1`);
  await see(page, "No call matches");
  rmSync(`${site}/.toolcell/operator-token`);
  await see(page, "does not accept that token");
  await see(page, "If the token's file was deleted, toolcell console prints a link with a new token.");
  await assertFits(page);
  const second = printed();
  assert.notEqual(second, first);
  await page.goto(second);
  await see(page, "No call matches");
  assert.equal(page.url(), `${origin}/ui#activity?user=user-1`);
  const { entries } = await (await page.context().newCDPSession(page)).send("Page.getNavigationHistory");
  assert.deepEqual(entries.filter(({ url }) => url.includes("token")), []);
});
