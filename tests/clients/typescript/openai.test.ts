// The official OpenAI SDK, pointed at the host by OPENAI_BASE_URL.

import assert from "node:assert/strict";
import { test } from "node:test";

import OpenAI from "openai";

import { failing, recite, schema, toolsThenQuestion, user } from "./plans.ts";

const client = new OpenAI();
const ask = { name: "ask", parameters: schema, strict: true };

for (const how of ["plain", "streamed"]) {
  const chat = (messages) => {
    const request = { model: "gpt-6", tools: [{ type: "function", function: ask }], messages };
    return how === "plain"
      ? client.chat.completions.create(request)
      : client.chat.completions.stream({ ...request, stream_options: { include_usage: true } }).finalChatCompletion();
  };
  const respond = (input, more = {}) => {
    const request = { model: "gpt-6", tools: [{ type: "function", ...ask }], input, ...more };
    return how === "plain" ? client.responses.create(request) : client.responses.stream(request).finalResponse();
  };

  test(`a Chat conversation, ${how}`, async () => {
    const { plan, check } = toolsThenQuestion();
    const { choices, usage } = await chat([user(plan)]);
    const asked = choices[0].message;
    assert.deepEqual(asked.tool_calls.map((call) => call.function.name), ["ask"]);
    assert.deepEqual([usage.completion_tokens, usage.server_tool_use], [6, { datetime_requests: 1 }]);
    const messages = [user(plan), asked, { role: "tool", tool_call_id: asked.tool_calls[0].id, content: "theirs" }];
    const answer = (await chat(messages)).choices[0].message;
    check(answer.content);
    check((await chat([...messages, answer, user(recite)])).choices[0].message.content);
  });

  test(`a Responses conversation, by history and by id, ${how}`, async () => {
    const { plan, check } = toolsThenQuestion();
    const asked = await respond(plan);
    const calls = asked.output.filter((item) => item.type === "function_call");
    assert.deepEqual([calls.map((call) => call.name), asked.usage.output_tokens], [["ask"], 6]);
    const output = { type: "function_call_output", call_id: calls[0].call_id, output: "theirs" };
    const history = [user(plan), ...asked.output, output];
    const answer = await respond(history);
    check((await respond([...history, ...answer.output, user(recite)])).output_text);
    check((await respond([output], { previous_response_id: asked.id })).output_text);
    check((await respond(recite, { previous_response_id: answer.id })).output_text);
  });

  test(`a failure after a tool ran is thrown and not retried, ${how}`, async () => {
    await assert.rejects(chat([user(failing(how))]), /Overloaded/);
    await assert.rejects(respond(failing(how)), /Overloaded/);
  });
}
