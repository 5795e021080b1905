// What an approval card shows of a call's input, and of whether its client still waits.

import assert from "node:assert/strict";

import { approval, assertFits, button, call, inBrowser, isInView, open, origin, see, until } from "./browser.ts";

async function refuse(card, answer) {
  await button(card, "Refuse").click();
  assert.equal((await answer).error.code, "denied");
}

const texts = (card, selector) => card.locator(selector).allTextContents();

inBrowser("a patch and a replacement are shown as removed and added lines", async (page) => {
  await open(page, "Approvals");
  const diff = "@@ fn main\n keep\n-old\n+new\u202e\n+<b>bold</b>";
  let answer = call("apply_patch", { operations: [{ type: "update_file", path: "a.rs", diff }] }, { "toolcell-user": "user-1" });
  let card = approval(page, "apply_patch");
  for (const text of ["user-1", "update_file", "a.rs", "Held because each call of this tool needs approval."]) await see(card, text);
  assert.deepEqual(await texts(card, ".diff > *"), ["@@ fn main\n", " keep\n", "-old\n", "+new\\u202e\n+<b>bold</b>\n"]);
  assert.deepEqual(await texts(card, "mark"), ["\\u202e"]);
  const colours = await card.locator(".diff > *").evaluateAll((lines) => lines.map((line) => getComputedStyle(line).color));
  assert.equal(new Set(colours).size, 4);
  await assertFits(page);
  await button(card, "Exact JSON").click();
  assert.equal(JSON.parse(await card.locator("pre").textContent()).operations[0].diff, diff);
  await refuse(card, answer);

  answer = call("files_replace", { path: "/data/a", old_str: "one\ntwo\nend", new_str: "one\n2\r\nend", replace_all: true });
  card = approval(page, "files_replace");
  await see(card, "replace_all");
  assert.deepEqual(await texts(card, ".diff > *"), [" one\n", "-two\n", "+2\\r\n", " end\n"]);
  assert.deepEqual([await texts(card, "del"), await texts(card, "ins"), await texts(card, "mark")], [["-two\n"], ["+2\\r\n"], ["\\r"]]);
  await refuse(card, answer);
});

inBrowser("the readable form leaves nothing out, and keeps digits, types and hidden characters apart", async (page) => {
  await open(page, "Approvals");
  const deep = `${'{"d":'.repeat(60)}"bottom"${"}".repeat(60)}`;
  const input = String.raw`{"n":18446744073709551615,"2":"1","1":[0.10,null,"x"],"":"","k\u202e\n":{},"path":"C:\\new\\u0041","text":"a \"b\"\n\tc\n","old_str":"alone","list":[[],{"new_str":false}],"deep":${deep}}`;
  const answer = call("raw_erase", input);
  const card = approval(page, "raw_erase");
  await see(card, "bottom");
  const names = ["n", "2", "1", "", "k\\u202e\\n", "path", "text 3 lines", "old_str", "list", "[0]", "[1]", "new_str", "deep", ..."ddddd"];
  assert.deepEqual(await texts(card, ".readable dt"), names);
  assert.deepEqual(await texts(card, ".readable .word"), ["18446744073709551615", "0.10", "null", "false"]);
  assert.deepEqual(await texts(card, ".readable .string"), ["1", "x", "", "C:\\new\\u0041", "alone"]);
  assert.deepEqual(await texts(card, ".readable :is(.object, .array)"), ["{}", "[]"]);
  assert.equal((await texts(card, ".readable pre"))[0], 'a "b"\n\tc\n\n');
  assert.deepEqual(await texts(card, "mark"), ["\\u202e\\n"]);
  await assertFits(page);
  await refuse(card, answer);

  // Past a limit on elements, the rest is still there as plain text.
  const crowded = { many: Array(20_000).fill([]), diff: "+\n-\n".repeat(5000) };
  const second = call("raw_erase", crowded);
  const large = approval(page, "many");
  await large.waitFor();
  const [many, diff] = await texts(large, "pre");
  assert.deepEqual([JSON.parse(many), diff], [crowded.many, `${crowded.diff}\n`]);
  assert.ok((await large.locator("*").count()) < 6000);
  await refuse(large, second);
});

inBrowser("690 KB of text is shown whole, with the buttons in view", async (page) => {
  await open(page, "Approvals");
  const file_text = Array.from({ length: 23_000 }, (_, index) => `This is line number ${index}`.padEnd(29, ".")).join("\n");
  const answer = call("files_create", { path: "/data/long", file_text });
  const card = approval(page, "files_create");
  assert.equal(await card.locator("pre").textContent(), `${file_text}\n`);
  for (const size of [{ width: 1280, height: 720 }, { width: 390, height: 700 }]) {
    await page.setViewportSize(size);
    for (const name of ["Approve", "Refuse"]) assert.ok(await isInView(button(card, name)), `${name} at ${size.width} px`);
  }
  await see(card, "Scroll for the rest");
  await card.getByRole("group", { name: "The call" }).press("End");
  await card.getByText("Scroll for the rest").waitFor({ state: "hidden" });
  await refuse(card, answer);
});

inBrowser("a card says when its client has gone, and what approving then does", async (page) => {
  await open(page, "Approvals");
  const [client, input] = [new AbortController(), { name: "abandoned" }];
  const request = { method: "POST", headers: { "x-api-key": process.env.CALLER_KEY }, body: JSON.stringify(input), signal: client.signal };
  const answer = fetch(`${origin}/v1/tools/raw_erase`, request);
  const card = approval(page, "abandoned");
  await see(card, "The call goes on as soon as you approve.");
  const place = await button(card, "Approve").boundingBox();
  client.abort();
  await assert.rejects(answer, { name: "AbortError" });
  await see(card, "Nobody waits");
  await see(card, /Approving runs nothing now\. It lets the same call run once, if its client sends it again before/);
  assert.deepEqual(await button(card, "Approve").boundingBox(), place);
  await button(card, "Approve").click();
  await until(async () => (await card.getByRole("status").innerText()) === "Approved, not run");
  assert.equal((await call("raw_erase", input)).is_error, false);
});

inBrowser("an approval that comes just after its client has gone says so, and can be withdrawn", async (page) => {
  await open(page, "Approvals");
  const client = new AbortController();
  const request = { method: "POST", headers: { "x-api-key": process.env.CALLER_KEY }, body: '{"name": "late"}', signal: client.signal };
  const answer = fetch(`${origin}/v1/tools/raw_erase`, request);
  const card = approval(page, "late");
  await until(() => button(card, "Approve").isEnabled());
  client.abort();
  await assert.rejects(answer, { name: "AbortError" });
  await button(card, "Approve").click();
  await until(async () => (await card.getByRole("status").innerText()) === "Approved, not run");
  await button(card, "Withdraw").click();
  await see(card, "Withdrawn");
});

inBrowser("quotes, odd spaces and right-to-left text cannot make an input look like another", async (page) => {
  await open(page, "Approvals");
  const answer = call("raw_erase", { files: ['a", "b'], command: "cp \u05d0 1\u00a02" });
  const card = approval(page, "files");
  await see(card, "Right-to-left text is drawn in another order");
  assert.deepEqual([await texts(card, ".readable dt"), await texts(card, "mark")], [["files", "[0]", "command"], ["\\u00a0"]]);
  await button(card, "Exact JSON").click();
  assert.equal(await card.locator("pre").evaluate((text) => getComputedStyle(text).unicodeBidi), "bidi-override");
  await refuse(card, answer);
});
