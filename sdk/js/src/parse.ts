/** Parses JSON from the host. `onRounded` makes the error for an integer that a `number` cannot hold. */
export function parseExactly<T>(json: string, onRounded: (problem: string) => Error): T {
  const value: unknown = JSON.parse(json);
  const digits = hasUnsafeInteger(value) ? longIntegers(json).find(isRounded) : undefined;
  if (digits === undefined) return value as T;
  throw onRounded(`this tool cannot hold ${digits} exactly. Its integers go up to ${Number.MAX_SAFE_INTEGER}.`);
}

function hasUnsafeInteger(value: unknown): boolean {
  if (typeof value === "number") return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return typeof value === "object" && value !== null && Object.values(value).some(hasUnsafeInteger);
}

/** The long numbers that have neither a point nor an exponent. */
function longIntegers(json: string): string[] {
  const outsideStrings = json.replace(/\\./g, "").replace(/"[^"]*"/g, "");
  return (outsideStrings.match(/[\d.eE+-]+/g) ?? []).filter((word) => /^-?\d{16,}$/.test(word));
}

/** A `number` can hold 2^60, but would print it with other digits. */
function isRounded(digits: string): boolean {
  const number = Number(digits);
  return String(number) !== digits || BigInt(number) !== BigInt(digits);
}
