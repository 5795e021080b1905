/** Imported first by a plugin that mentions timers. The engine would trap if one of their callbacks threw. */

import { failCall } from "./provider.ts";

type Schedule = (callback: (...args: unknown[]) => unknown, ...rest: unknown[]) => unknown;

const scope = globalThis as unknown as Record<string, Schedule>;

for (const name of ["setTimeout", "setInterval", "queueMicrotask"]) {
  const schedule = scope[name];
  scope[name] = (callback, ...rest) =>
    schedule(
      (...args) => {
        try {
          const result = callback(...args);
          if (result instanceof Promise) result.catch(failCall);
        } catch (error) {
          failCall(error);
        }
      },
      ...rest,
    );
}
