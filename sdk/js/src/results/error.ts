import { addUsage, type Counter } from "./usage.ts";

/** Why a call failed. */
export type ErrorKind = "failed" | "invalid-input" | "denied";

/** A failed call. The model reads the message, so say what went wrong and what to do next. */
export class ToolError extends Error {
  override name = "ToolError";
  private why: ErrorKind = "failed";
  private readonly usage: Counter[] = [];

  /** The input satisfies the schema and is still wrong. */
  static invalidInput(message: string): ToolError {
    const error = new ToolError(message);
    error.why = "invalid-input";
    return error;
  }

  /** The job needs access that the plugin does not have. */
  static denied(message: string): ToolError {
    const error = new ToolError(message);
    error.why = "denied";
    return error;
  }

  /** Why the call failed: `failed` for `new ToolError(message)`. */
  get kind(): ErrorKind {
    return this.why;
  }

  /** What the model reads if this error ends the call. */
  protected get explanation(): string {
    return String(this.message);
  }

  /** Adds to a usage counter, for what the call used up before it failed. */
  count(name: string, amount: number): this {
    addUsage(this.usage, name, amount);
    return this;
  }
}
