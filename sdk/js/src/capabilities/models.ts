/** Asks the operator's model upstreams, whose keys the host holds. Ask for this with `Need.models`. */

import { ToolError } from "../results/error.ts";

/** How to ask for text. */
export interface TextOptions {
  /** One of the granted models. The host chooses if this is left out. */
  model?: string;
  system?: string;
  maxTokens?: number;
  temperature?: number;
}

/** How to ask for an image. The upstream decides which values it takes. */
export interface ImageOptions {
  /** One of the granted models. The host chooses if this is left out. */
  model?: string;
  /** Such as `1024x1024`. */
  size?: string;
  quality?: string;
  /** Such as `png`. */
  outputFormat?: string;
}

interface Reply {
  readonly model: string;
  readonly inputTokens: number;
  readonly outputTokens: number;
}

/** A language model's answer. */
export interface TextReply extends Reply {
  readonly text: string;
  /** Whether it stopped at the limit on tokens. */
  readonly isCutOff: boolean;
}

/** An image model's answer: the image's bytes, or where to get them. */
export interface ImageReply extends Reply {
  readonly data: Uint8Array | undefined;
  readonly url: string | undefined;
}

/** Asks a language model. */
export async function text(prompt: string, options: TextOptions = {}): Promise<TextReply> {
  const { model, system, maxTokens, temperature } = options;
  const request = { prompt, model, system, max_tokens: maxTokens, temperature };
  const [reply, body] = await send<{ text: string; is_cut_off: boolean }>("text", request);
  return { ...reply, text: body.text, isCutOff: body.is_cut_off };
}

/** Asks an image model. */
export async function image(prompt: string, options: ImageOptions = {}): Promise<ImageReply> {
  const { model, size, quality, outputFormat } = options;
  const request = { prompt, model, size, quality, output_format: outputFormat };
  const [reply, body] = await send<{ data?: string | null; url?: string | null }>("image", request);
  return { ...reply, data: body.data ? fromBase64(body.data) : undefined, url: body.url ?? undefined };
}

async function send<T>(route: string, request: object): Promise<[Reply, T]> {
  const response = await fetch(`http://models.toolcell.invalid/v1/${route}`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(request),
  });
  const body = await response.json();
  if (response.status === 400) throw ToolError.invalidInput(body.error);
  if (response.status === 403) throw ToolError.denied(body.error);
  if (response.status !== 200) throw new ToolError(body.error);
  return [{ model: body.model, inputTokens: body.input_tokens, outputTokens: body.output_tokens }, body];
}

function fromBase64(text: string): Uint8Array {
  const native = (Uint8Array as { fromBase64?: (text: string) => Uint8Array }).fromBase64;
  // The engine's own decoder matters: a loop over a large image costs most of a call's fuel.
  return native ? native(text) : Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
}
