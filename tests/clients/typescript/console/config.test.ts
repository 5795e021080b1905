// What the console says of the config, as that is edited.

import assert from "node:assert/strict";

import { assertFits, button, call, editConfig, inBrowser, mockServer, open, receipt, see, until } from "./browser.ts";

inBrowser("an old receipt's line is built from today's config, and says where it goes", async (page) => {
  const { url } = await mockServer("hello");
  await call("net_fetch", { url });
  await open(page, "Activity");
  await button(page, "net_fetch").click();
  const line = () => receipt(page).locator(".fix pre").innerText();
  await see(receipt(page), "To grant it, add this in [plugins.net]:");
  assert.equal(await line(), `http = ["${url}"]`);

  const newer = "http = ['https://localhost:1']";
  editConfig((text) => `${text}${newer}\n`);
  await see(receipt(page), "To grant it, replace the http line in [plugins.net] with:");
  const both = await line();
  assert.equal(both, `http = ["https://localhost:1", "${url}"]`);
  await assertFits(page);

  editConfig((text) => text.replace(newer, both));
  await see(receipt(page), "Today's config allows this.");
  assert.equal(await receipt(page).locator(".fix pre").count(), 0);
  await until(async () => !(await call("net_fetch", { url })).is_error);
});

inBrowser("grants are told apart, and an edit that needs a restart is shown", async (page) => {
  await open(page, "Plugins");
  const grants = (plugin) => page.getByRole("article", { name: `Plugin ${plugin}` }).locator(".grants");
  await see(grants("files"), /\/one.*data|data.*\/one/);
  await see(grants("files"), /(\/two.*more|more.*\/two).*public/);
  await see(grants("web_fetch"), /wiki\.test.*private/);
  editConfig((text) => `concurrency = 7\n${text}`);
  await see(page.locator(".notice", { hasText: "waits for a restart" }), /^concurrency$/);
  await assertFits(page);
});

inBrowser("the advice for a search engine with no grant names that engine", async (page) => {
  const engine = await mockServer("{}");
  editConfig((text) => `${text}[plugins.web_search]\nsource = 'builtin:web_search'\nconfig = { engines = 'searxng', searxng_url = '${engine.url}' }\n`);
  await open(page, "Plugins");
  const line = await page.getByRole("article", { name: "Plugin web_search" }).locator(".fix pre").first().innerText();
  assert.ok(line.includes(engine.url) && !line.includes('"*"'), line);
});
