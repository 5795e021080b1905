// The official Anthropic SDK, pointed at the host by ANTHROPIC_BASE_URL.

import assert from "node:assert/strict";
import { test } from "node:test";

import Anthropic from "@anthropic-ai/sdk";
import { betaTool } from "@anthropic-ai/sdk/helpers/beta/json-schema";

import { failing, recite, schema, toolsThenQuestion, user } from "./plans.ts";

const client = new Anthropic();
const settings = { model: "claude-sonnet", max_tokens: 1024, tools: [{ name: "ask", input_schema: schema }] };
const senders = {
  plain: (messages) => client.messages.create({ ...settings, messages }),
  streamed: (messages) => client.messages.stream({ ...settings, messages }).finalMessage(),
};
const textOf = (message) => message.content.map((block) => block.text ?? "").join("");

for (const [how, send] of Object.entries(senders)) {
  test(`a conversation, ${how}`, async () => {
    const { plan, check } = toolsThenQuestion();
    const messages = [user(plan)];
    const asked = await send(messages);
    const calls = asked.content.filter((block) => block.type === "tool_use");
    assert.deepEqual(calls.map(({ name, input }) => [name, input]), [["ask", { text: "Well?" }]]);
    assert.deepEqual([asked.usage.output_tokens, asked.usage.server_tool_use.datetime_requests], [6, 1]);
    const result = { type: "tool_result", tool_use_id: calls[0].id, content: "theirs" };
    messages.push({ role: "assistant", content: asked.content }, user([result]));
    const answer = await send(messages);
    check(textOf(answer));
    check(textOf(await send([...messages, { role: "assistant", content: answer.content }, user(recite)])));
  });

  test(`the tool runner, ${how}`, async () => {
    const { plan, check } = toolsThenQuestion();
    const ask = betaTool({ name: "ask", description: "Asks the user.", inputSchema: schema, run: () => "theirs" });
    const request = { ...settings, tools: [ask], messages: [user(plan)], stream: how === "streamed" };
    check(textOf(await client.beta.messages.toolRunner(request).runUntilDone()));
  });

  test(`a failure after a tool ran is thrown and not retried, ${how}`, async () => {
    await assert.rejects(send([user(failing(how))]), /Overloaded/);
  });
}
