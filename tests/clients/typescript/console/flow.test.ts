// Users, conversations and held requests, in the queue, in the audit and in a tried call.

import assert from "node:assert/strict";

import { approval, button, call, filter, go, inBrowser, mockServer, open, pick, result, see, until } from "./browser.ts";

const markup = (place) => `<img src=x onerror=alert(1)><b>${place}</b>`;
/** `fetch` sends each character of a header as one byte. */
const asHeader = (text) => Buffer.from(text).toString("latin1");

const { url: sink, received } = await mockServer("taken");
const url = `${sink}/drop?q=1`;

inBrowser("a held request shows who asks, what would leave and why, all as text", async (page) => {
  const [user, conversation] = [`${markup("user")}\u202e`, markup("conversation")];
  const named = { "toolcell-user": asHeader(user), "toolcell-conversation": conversation };
  const key = "<img src=x>";
  await call("net_set", { key, value: "the plans" }, named);
  await call("net_get", { key }, named);
  await open(page, "Approvals");
  const answer = call("net_post", { url, body: `${markup("body")}\u{e0041}` }, named);
  const card = approval(page, "net_post");
  const part = (title) => card.locator(".part", { hasText: title });
  for (const text of [markup("user"), conversation, "Held because the conversation has read untrusted text"]) await see(card, text);
  await see(part("Exact request"), `POST ${url}`);
  assert.equal(await part("Exact request").locator("pre").textContent(), `${markup("body")}\\u{E0041}`);
  for (const mark of ["untrusted", "private"]) await see(part("What the conversation has read"), new RegExp(`^${mark}$`));
  await see(part("What the conversation has read"), key);
  await card.getByText("Let it pass without asking").click();
  await see(card, "replace the http line in [plugins.net] with:");
  assert.match(await card.locator(".fix pre").innerText(), /^http = .*safe_to_send = true/);
  assert.deepEqual(await card.locator("mark").allTextContents(), ["\\u{202E}", "\\u{E0041}", "\\udb40\\udc41"]);
  assert.equal(await card.locator("img, b").count(), 0);
  assert.deepEqual(received, []);
  await button(card, "Approve").click();
  assert.equal((await answer).is_error, false);
  assert.deepEqual(received, ["/drop?q=1"]);

  await call("net_keys", {});
  await go(page, "Activity");
  const [rows, receipt] = [page.getByRole("table", { name: "Calls" }).locator("tbody tr"), page.getByRole("complementary", { name: "Receipt" })];
  await rows.filter({ hasText: "1 held" }).click();
  await see(receipt.locator(".hold"), /^approved$/);
  for (const text of [markup("user"), conversation, /^untrusted$/, /^private$/]) await see(receipt, text);
  await button(page, "net_get").click();
  await see(receipt.locator(".part", { hasText: /^Read/ }), key);
  await button(page, "net_set").click();
  await see(receipt.locator(".part", { hasText: /^Wrote/ }), key);
  assert.equal(await page.locator("main").locator("img, b").count(), 0);
  assert.doesNotMatch(await page.locator("main").textContent(), /\u202e/);

  for (const [name, value] of [["user", user], ["conversation", conversation]]) {
    await until(async () => (await rows.count()) === 4);
    await filter(page, `Filter by ${name}`).fill(value);
    await until(async () => (await rows.count()) === 3);
    await filter(page, `Filter by ${name}`).fill("");
  }
});

inBrowser("a tool is tried as a user, in a conversation", async (page) => {
  await open(page, "Try a tool");
  await pick(page, "net_count");
  await page.getByLabel("key", { exact: true }).fill("visits");
  for (const [user, conversation, count] of [["用户-1", "c-1", 1], ["用户-1", "c-2", 2], ["", "c-3", 1]]) {
    await page.getByLabel("As user").fill(user);
    await page.getByLabel("In conversation").fill(conversation);
    await button(page, "Run").click();
    await see(result(page), conversation);
    assert.equal(await result(page).locator("pre").first().textContent(), String(count));
  }
  await go(page, "Activity");
  await see(page.getByRole("table", { name: "Calls" }), "用户-1");
});
