// Each official SDK with a model of each API.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";

import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";

import { recite, schema, toolsThenQuestion, user } from "./plans.ts";

const claude = new Anthropic({ maxRetries: 0 });
const gpt = new OpenAI({ maxRetries: 0 });

const models = ["messages-only", "chat-only", "responses-only"];
const ask = { name: "ask", parameters: schema, strict: true };
const png = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";
const url = `data:image/png;base64,${png}`;
const time = { type: "object", properties: { hour: { type: "integer" } }, required: ["hour"], additionalProperties: false };
const ofType = (parts, type) => parts.filter((part) => part.type === type);

// Each API's `send` takes what is new in the conversation, and keeps the reply for the next request.

function messages(streams) {
  const history = [];
  const image = { type: "image", source: { type: "base64", media_type: "image/png", data: png } };
  return {
    structured: { output_config: { format: { type: "json_schema", schema: time } } },
    answer: (id) => [user([{ type: "tool_result", tool_use_id: id, content: [{ type: "text", text: "theirs" }, image] }])],
    async send(entries, settings) {
      history.push(...entries);
      const tools = [{ name: "ask", input_schema: schema }];
      const request = { max_tokens: 4096, thinking: { type: "adaptive" }, tools, messages: history, ...settings };
      const { content } = await (streams ? claude.messages.stream(request).finalMessage() : claude.messages.create(request));
      history.push({ role: "assistant", content });
      return {
        text: ofType(content, "text").map((block) => block.text).join(""),
        thoughts: ofType(content, "thinking").map((block) => block.thinking).join(""),
        calls: ofType(content, "tool_use").map(({ id, name, input }) => [id, name, input]),
      };
    },
  };
}

function chat(streams) {
  const history = [];
  return {
    structured: { response_format: { type: "json_schema", json_schema: { name: "time", schema: time, strict: true } } },
    // A result in Chat holds only text.
    answer: (id) => [{ role: "tool", tool_call_id: id, content: "theirs" }, user([{ type: "image_url", image_url: { url } }])],
    async send(entries, settings) {
      history.push(...entries);
      const request = { reasoning_effort: "low", tools: [{ type: "function", function: ask }], messages: history, ...settings };
      // The SDK keeps only the last piece of a streamed field that it does not know.
      let thoughts = "";
      const think = (chunk) => (thoughts += chunk.choices[0]?.delta.reasoning_content ?? "");
      const { completions } = gpt.chat;
      const reply = await (streams ? completions.stream(request).on("chunk", think).finalChatCompletion() : completions.create(request));
      const { message } = reply.choices[0];
      history.push(message);
      return {
        text: message.content,
        thoughts: streams ? thoughts : message.reasoning_content,
        calls: (message.tool_calls ?? []).map((call) => [call.id, call.function.name, JSON.parse(call.function.arguments)]),
      };
    },
  };
}

function responses(streams, isById = false) {
  let earlier = { input: [] };
  const output = [{ type: "input_text", text: "theirs" }, { type: "input_image", image_url: url, detail: "auto" }];
  return {
    structured: { text: { format: { type: "json_schema", name: "time", schema: time, strict: true } } },
    answer: (id) => [{ type: "function_call_output", call_id: id, output }],
    async send(entries, settings) {
      const input = [...earlier.input, ...entries];
      const reasoning = { effort: "low", summary: "auto" };
      const request = { ...earlier, input, reasoning, tools: [{ type: "function", ...ask }], ...settings };
      const reply = await (streams ? gpt.responses.stream(request).finalResponse() : gpt.responses.create(request));
      earlier = isById ? { input: [], previous_response_id: reply.id } : { input: [...input, ...reply.output] };
      return {
        text: reply.output_text,
        thoughts: ofType(reply.output, "reasoning").flatMap((item) => item.summary.map((part) => part.text)).join(""),
        calls: ofType(reply.output, "function_call").map((call) => [call.call_id, call.name, JSON.parse(call.arguments)]),
      };
    },
  };
}

const responsesById = (streams) => responses(streams, true);

for (const start of [messages, chat, responses, responsesById]) {
  for (const [at, model] of models.entries()) {
    for (const streams of [false, true]) {
      const way = `${start.name} on ${model}, ${streams ? "streamed" : "whole"}`;

      test(`a conversation with mixed calls, thinking and an image: ${way}`, async () => {
        const [{ send, answer }, { plan, check }] = [start(streams), toolsThenQuestion()];
        const { text, thoughts, calls } = await send([user(plan)], { model });
        assert.deepEqual([text, calls.map((call) => call.slice(1))], ["Let me see. ", [["ask", { text: "Well?" }]]]);
        assert.equal(thoughts.match(/Hmm… 🤔/g).length, 2);
        check((await send(answer(calls[0][0]), { model })).text);
        assert.equal((await send([user(JSON.stringify([{ think: true, look: true }]))], { model })).text, "Images: 1");
        check((await send([user(recite)], { model: models.at(at - 1) })).text);
      });

      test(`structured output after a hidden round: ${way}`, async () => {
        const { send, structured } = start(streams);
        const hidden = { think: true, text: "One moment.", calls: [["echo", { text: randomUUID() }]] };
        const { text } = await send([user(JSON.stringify([hidden, { think: true, fill: true }]))], { model, ...structured });
        assert.deepEqual(JSON.parse(text), { hour: 7 });
      });
    }
  }
}
