import { Content } from "./content.ts";
import { addUsage, type Counter } from "./usage.ts";

/** A result with several parts or with usage counters. `T` is the type of its structured value. */
export class Output<T = undefined> {
  private readonly structured: T;
  private readonly content: Content[] = [];
  private readonly usage: Counter[] = [];

  private constructor(structured: T) {
    this.structured = structured;
  }

  /** A result with these parts, which may be none. */
  static of(...content: Content[]): Output {
    return new Output(undefined).with(...content);
  }

  /** A result that starts with this text. */
  static text(text: string): Output {
    return Output.of(Content.text(text));
  }

  /** A structured result. The model reads it as JSON, unless `with` adds content. */
  static json<T>(value: T): Output<T> {
    return new Output(value);
  }

  /** Adds parts. */
  with(...content: Content[]): this {
    this.content.push(...content);
    return this;
  }

  /** Adds to a usage counter. A name has lower-case letters, digits and `_`. */
  count(name: string, amount: number): this {
    addUsage(this.usage, name, amount);
    return this;
  }
}
