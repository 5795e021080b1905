/** JSON text that stands for a whole schema, binding or structured result of a found tool, and keeps its digits. */
export class RawJson {
  readonly text: string;

  constructor(text: string) {
    this.text = String(text);
  }

  /** Inside another value it would be written as an object with a `text`, so that is an error. */
  toJSON(): never {
    throw new TypeError("`RawJson` stands only for a whole schema, binding or structured result of a found tool.");
  }
}

/** Throws for what JSON cannot hold, where `JSON.stringify` would give `null` or nothing. */
export function toText(value: unknown): string {
  if (value instanceof RawJson) return value.text;
  const text: string | undefined = JSON.stringify(value, (_, part: unknown) => {
    if (typeof part === "number" && !Number.isFinite(part)) throw new TypeError(`JSON cannot hold ${part}`);
    return part;
  });
  if (text === undefined) throw new TypeError(`JSON cannot hold a ${typeof value}`);
  return text;
}
