/** What the engine's bindings leave to their user: dropping resources and unwrapping errors. */

const DISPOSE = /* @__PURE__ */ (() => (Symbol as { dispose?: symbol }).dispose ?? Symbol.for("dispose"))();

/** The host limits open resources, and the collector would drop a parent before its child, which traps. */
export function drop(resource: object): void {
  (resource as Record<symbol, (() => void) | undefined>)[DISPOSE]?.();
}

export function borrow<R extends object, T>(resource: R, action: (resource: R) => T): T {
  try {
    return action(resource);
  } finally {
    drop(resource);
  }
}

/** The error that a host function returned. Anything else is thrown on. */
export function payloadOf<T>(error: unknown): T {
  // The bindings have a realm of their own, so `instanceof` knows none of their values.
  if (typeof error === "object" && error !== null && "payload" in error) return error.payload as T;
  throw error;
}
