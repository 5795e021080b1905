import { get as getSetting } from "wasi:config/store@0.2.0-rc.1";

/** A setting, if the plugin asked for it with `Need.config` and the operator gave it. */
export function get(name: string): string | undefined {
  try {
    return getSetting(name) ?? undefined;
  } catch {
    return undefined;
  }
}
