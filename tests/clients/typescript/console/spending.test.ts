// Tokens that real gateway requests have spent, against the budgets.

import assert from "node:assert/strict";

import Anthropic from "@anthropic-ai/sdk";

import { user } from "../plans.ts";
import { assertFits, inBrowser, open, origin, see } from "./browser.ts";

const client = new Anthropic({ baseURL: origin, apiKey: process.env.CALLER_KEY, maxRetries: 0 });

/** Returns all the tokens that the reply reports. */
async function spend(name, tokens) {
  const request = { model: "claude-sonnet", max_tokens: 1024, messages: [user(JSON.stringify([{ text: "Done.", tokens }]))] };
  const { usage } = await client.messages.create(request, { headers: name ? { "toolcell-user": name } : {} });
  return usage.input_tokens + usage.output_tokens + (usage.cache_read_input_tokens ?? 0) + (usage.cache_creation_input_tokens ?? 0);
}

inBrowser("a caller and its users are shown against their budgets", async (page) => {
  const spent = [await spend("<b>user-1</b>", 2500), await spend("user-2", 700), await spend(null, 40)];
  const total = spent.reduce((sum, tokens) => sum + tokens);
  const whole = (number) => number.toLocaleString("en");
  await open(page, "Spending");
  const card = page.getByRole("article", { name: "Caller agent" });
  await see(card, `${whole(total)} of 10,000`);
  const users = (await card.getByRole("listitem").allInnerTexts()).map((text) => text.replace(/\s+/g, " ").trim());
  const names = ["<b>user-1</b> spent", "user-2", "Requests with no user"];
  assert.deepEqual(users, names.map((name, index) => `${name} ${whole(spent[index])} of 2,000`));
  assert.equal(await card.getByRole("progressbar").first().evaluate((bar) => bar.position), total / 10_000);
  await assertFits(page);

  await see(card, `${whole(total + (await spend("user-2", 100)))} of 10,000`);
  const polls = await page.evaluate((url) => performance.getEntriesByName(url).map(({ startTime }) => startTime), `${origin}/admin/callers`);
  assert.ok(polls.at(-1) - polls.at(-2) >= 5000, String(polls));
});
