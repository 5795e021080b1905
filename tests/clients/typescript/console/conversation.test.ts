// An agent on the official SDK, and the person whom its call waits for.

import assert from "node:assert/strict";

import Anthropic from "@anthropic-ai/sdk";

import { user } from "../plans.ts";
import { approval, button, call, inBrowser, open, origin } from "./browser.ts";

const client = new Anthropic({ baseURL: origin, apiKey: process.env.CALLER_KEY, maxRetries: 0 });
const textOf = (message) => message.content.map((block) => block.text ?? "").join("");

function storing(key) {
  const plan = [{ text: "Storing it. ", calls: [["net_set", { key, value: "kept" }]] }, { calls: [["net_keys", {}]] }, { recite: true }];
  return { model: "claude-sonnet", max_tokens: 1024, messages: [user(JSON.stringify(plan))] };
}

const isStored = async (key) => JSON.stringify((await call("net_keys", {})).content).includes(key);

for (const [how, send] of Object.entries({
  whole: (request) => client.messages.create(request),
  streamed: (request) => client.messages.stream(request).finalMessage(),
})) {
  inBrowser(`a conversation goes on after a click on Approve, ${how}`, async (page) => {
    await open(page, "Approvals");
    const key = `approved-${how}`;
    const reply = send(storing(key));
    await approval(page, key).waitFor();
    assert.equal(await isStored(key), false);
    assert.equal(await Promise.race([reply, "paused"]), "paused");

    await button(approval(page, key), "Approve").click();
    assert.equal((await reply).stop_reason, "end_turn");
    assert.match(textOf(await reply), new RegExp(key));
    assert.equal(await isStored(key), true);
  });
}

inBrowser("the model reads the reason for a refusal", async (page) => {
  await open(page, "Approvals");
  const reply = client.messages.create(storing("unwanted"));
  await approval(page, "unwanted").getByLabel("Reason").fill("Use another key.");
  await button(approval(page, "unwanted"), "Refuse").click();
  assert.match(textOf(await reply), /They said: Use another key\./);
  assert.equal(await isStored("unwanted"), false);
});
