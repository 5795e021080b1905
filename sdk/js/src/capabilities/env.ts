import { getEnvironment } from "wasi:cli/environment@0.2.12";

/** An environment variable, if the plugin asked for it with `Need.env` and the operator gave it. */
export function get(name: string): string | undefined {
  return getEnvironment().find(([found]) => found === name)?.[1];
}
