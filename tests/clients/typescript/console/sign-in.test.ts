// With a configured token, which the page must ask for.

import assert from "node:assert/strict";

import { button, inBrowser, link, origin, see } from "./browser.ts";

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
