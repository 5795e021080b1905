import { ToolError } from "./results/error.ts";
import { parseExactly } from "./parse.ts";
import type { Counter } from "./results/usage.ts";

/** One message of the conversation. */
export interface Turn {
  readonly role: string;
  readonly text: string;
}

/** What the host knows about a call. `P` is the type of the caller's parameters, if the tool takes any. */
export interface Context<P = undefined> {
  /** Names this call in receipts and logs. */
  readonly callId: string;
  /** The caller's settings for the tool, which the model can neither see nor change. */
  readonly parameters: P;
  /** The conversation so far, if there is one and `Need.transcript` was granted. */
  readonly transcript: readonly Turn[] | undefined;
  /** The model that made the call, where the host knows it. */
  readonly model: string | undefined;
  /** One of this tool's counters, summed over its earlier calls in the same request. */
  priorUsage(name: string): number;
}

export interface WitContext {
  callId: string;
  parameters?: string;
  /** The parameters as a zod schema gave them. The SDK sets this, not the host. */
  parsed?: unknown;
  transcript?: string;
  model?: string;
  priorUsage: Counter[];
  extensions: { name: string; value: string }[];
}

export function contextOf(host: WitContext, hasParameters: boolean): Context<unknown> {
  let transcript: Turn[] | undefined;
  return {
    callId: host.callId,
    parameters: hasParameters ? (host.parsed ?? parametersOf(host)) : undefined,
    // The transcript may be long, so it is parsed only if the tool reads it.
    get transcript() {
      return (transcript ??= host.transcript ? JSON.parse(host.transcript) : undefined);
    },
    model: host.model,
    priorUsage: (name) => host.priorUsage.reduce((sum, used) => sum + (used.name === name ? used.amount : 0), 0),
  };
}

export function parametersOf(host: WitContext): unknown {
  return parseExactly(host.parameters ?? "{}", wrongParameters);
}

/** The error is not `invalidInput`, since no change to the model's input would help. */
export function wrongParameters(problem: string): ToolError {
  return new ToolError(`The caller's parameters for this tool are wrong: ${problem}`);
}
