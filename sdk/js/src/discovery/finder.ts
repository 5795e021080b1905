/** Tools that a plugin finds when it loads, from its settings or from a server. */

import type { Context } from "../context.ts";
import type { Need } from "../need.ts";
import type { Content } from "../results/content.ts";
import type { Output } from "../results/output.ts";
import type { RawJson } from "./json.ts";

/**
 * Finds tools and runs them: `export const finder: Finder = { discover, call }`. `B` is the type of their bindings.
 *
 * Each method runs in a fresh instance, so only a binding passes from one to the other.
 */
export interface Finder<B = unknown> {
  /**
   * Runs at load, under the plugin's grants. An error's message is for the operator.
   *
   * If the plugin is granted any origin, the host pins the answer until `toolcell update`.
   */
  discover(request: DiscoveryRequest): Found<B> | Promise<Found<B>>;
  /** Runs one of the tools that were found. For a structured result, return `Output.json(value)`. */
  call(call: FoundCall<B>): Returned | Promise<Returned>;
}

type Returned = string | number | boolean | Content | Content[] | Output<unknown> | void;

/** What the host gives a plugin to find its tools with. */
export interface DiscoveryRequest {
  /** The file that each `Need.fileSetting` names, by the setting's name. A URL or an unset setting has no entry. */
  readonly files: ReadonlyMap<string, Uint8Array>;
}

/** What a plugin found. */
export interface Found<B = unknown> {
  /** They are served beside the plugin's other tools. */
  tools: readonly FoundTool<B>[];
  /** Each thing that could not be made a tool, and why. */
  skipped?: readonly { name: string; reason: string }[];
  /**
   * The `Need.http` and `Need.secret` that finding and calling these tools takes. `toolcell add` proposes them in
   * place of those that the plugin declares, which still bound what it gets.
   */
  needs?: readonly Need[];
  /** A name for the plugin that `toolcell add` proposes. */
  name?: string;
  /** The version of what was found. */
  version?: string;
  /** What was found, for the operator. */
  description?: string;
}

/** One tool that was found. If a schema or the binding is not JSON, it is skipped with that reason. */
export interface FoundTool<B = unknown> {
  /** Any text. The host makes a valid name from it, and a `FoundCall` has the original. */
  name: string;
  /** What it does, for the model. */
  description: string;
  /** A JSON Schema for an object, or `RawJson`. The default takes any object. */
  inputSchema?: object;
  /** If present, every successful call has a structured result that satisfies it. */
  outputSchema?: object;
  /**
   * Any JSON value, with all that a call needs to know of the tool. It is kept in the lock file, so it holds no secret.
   * The default is `null`.
   */
  binding?: B | RawJson;
  /** It changes nothing. */
  readOnly?: boolean;
  /** Repeating it with the same input changes nothing more. */
  idempotent?: boolean;
  /** It does what a person should confirm first. */
  destructive?: boolean;
}

/** One call of a tool that was found. */
export interface FoundCall<B = unknown> {
  /** The tool's `FoundTool.name`. */
  readonly name: string;
  /** The tool's `FoundTool.binding`. Reading it fails the call if a `number` would round one of its integers. */
  readonly binding: B;
  /** It satisfies the tool's input schema. Reading it is `invalid_input` if a `number` would round an integer. */
  readonly input: Record<string, unknown>;
  /** The binding as JSON text, with every digit of each number. */
  readonly bindingJson: string;
  /** The input as JSON text, with every digit of each number. */
  readonly inputJson: string;
  readonly context: Context;
}
