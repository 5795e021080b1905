/** Turns tools into the `provider` export. Only the entry point that the build writes imports this. */

import { Content, type WitContent } from "./results/content.ts";
import type { WitContext } from "./context.ts";
import { ToolError, type ErrorKind } from "./results/error.ts";
import type { Need } from "./need.ts";
import { Output } from "./results/output.ts";
import { parseExactly } from "./parse.ts";
import type { Counter } from "./results/usage.ts";

type Run = (input: Record<string, unknown>, context: WitContext) => unknown;

export interface Entry {
  run: Run;
  check?: Run;
  isStructured: boolean;
}

export interface WitOutput {
  content: WitContent[];
  structured: string | undefined;
  usage: Counter[];
  extensions: [];
}

export interface Provider {
  describe(): object;
  /** A failure is thrown as `{ payload }`, which is how the bindings take the error of a `result`. */
  call(name: string, input: string, context: WitContext): WitOutput | Promise<WitOutput>;
}

const MAX_FRAMES = 20;
const BINDINGS_FRAME = /\/initializer\.js:\d/;

let interrupt: ((error: unknown) => void) | undefined;

/** Ends the call under way with an error that was thrown outside the tool's own chain of promises. */
export function failCall(error: unknown): void {
  if (!interrupt) throw error;
  interrupt(error);
}

export function provide(manifest: object, needs: readonly Need[], entries: Map<string, Entry>): Provider {
  const description = { ...manifest, needs: needs.map((need) => need["wit"]), extensions: [] };
  return {
    describe: () => description,
    call(name, input, context) {
      const entry = entries.get(name);
      if (!entry) return fail(new ToolError(`This plugin has no tool named \`${name}\`.`));
      const check = entry.check && context.extensions.some(({ name }) => name === "check") && entry.check;
      return settle(
        () => (check || entry.run)(parseExactly(input, wrongInput), context),
        (value) => toOutput(value, entry.isStructured && !check),
      );
    },
  };
}

/** Runs the author's code, and converts what it returns or throws. It makes a promise only if that code does. */
export function settle<T, R>(run: () => T | PromiseLike<T>, convert: (value: T) => R): R | Promise<R> {
  try {
    const value = run();
    if (!isThenable(value)) return convert(value);
    return new Promise<T>((resolve, reject) => {
      interrupt = reject;
      value.then(resolve, reject);
    })
      .then(convert)
      .catch(fail);
  } catch (error) {
    return fail(error);
  }
}

export function wrongInput(problem: string): ToolError {
  return ToolError.invalidInput(`The input is wrong: ${problem}`);
}

function isThenable<T>(value: T | PromiseLike<T>): value is PromiseLike<T> {
  return typeof value === "object" && typeof (value as PromiseLike<unknown> | null)?.then === "function";
}

export function toOutput(value: unknown, isStructured: boolean): WitOutput {
  if (typeof value === "string" && !isStructured) {
    return { content: [{ tag: "text", val: value }], structured: undefined, usage: [], extensions: [] };
  }
  const output = value instanceof Output ? value : isStructured ? Output.json(value) : Output.of(...parts(value));
  return {
    content: output["content"].map((part) => part["wit"]),
    structured: isStructured ? JSON.stringify(output["structured"]) : undefined,
    usage: output["usage"],
    extensions: [],
  };
}

function parts(value: unknown): Content[] {
  if (value === undefined || value === null) return [];
  if (Array.isArray(value)) return value.flatMap(parts);
  return [value instanceof Content ? value : Content.text(textOf(value))];
}

function fail(error: unknown): never {
  let failure: { kind: ErrorKind; message: string; usage: Counter[] };
  if (error instanceof ToolError) {
    failure = { kind: error.kind, message: error["explanation"], usage: error["usage"] };
  } else {
    const chain = causes(error);
    // A library may wrap a refusal in an error of its own.
    const kind = chain.find((cause) => cause instanceof ToolError)?.kind ?? "failed";
    failure = { kind, message: explain(chain), usage: [] };
    const frames = isError(error) ? String(error.stack ?? "").split("\n", MAX_FRAMES) : [];
    const shown = frames.filter((frame) => frame && !BINDINGS_FRAME.test(frame));
    console.error([`Uncaught ${failure.message}`, ...shown].join("\n"));
  }
  throw { payload: { ...failure, extensions: [] } };
}

/**
 * Errors are recognised by shape, since neither a `DOMException` nor an error of the bindings is an instance of our
 * `Error`.
 */
function isError(value: unknown): value is Error {
  return typeof (value as Error | null | undefined)?.message === "string";
}

function causes(error: unknown): unknown[] {
  const chain = [error];
  while (isError(error) && error.cause !== undefined && !chain.includes(error.cause)) {
    chain.push((error = error.cause));
  }
  return chain;
}

function explain(chain: unknown[]): string {
  const texts = chain.map((cause) => {
    if (!isError(cause)) return textOf(cause);
    const isPlain = (cause.name ?? "Error") === "Error" || cause instanceof ToolError;
    if (!cause.message || cause.message === cause.name) return String(cause.name ?? "Error");
    return isPlain ? cause.message : `${cause.name}: ${cause.message}`;
  });
  // Many errors already quote their cause.
  return texts.reduce((message, text) => (message.includes(text) ? message : `${message}: ${text}`));
}

function textOf(value: unknown): string {
  if (typeof value !== "object") return String(value);
  try {
    return JSON.stringify(value) ?? "an object";
  } catch {
    return "an object that is not JSON";
  }
}
