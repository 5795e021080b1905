/** Changes to files that happen whole or not at all. */

import { commit as commitOnHost, type Change as HostChange } from "toolcell:host/files@1.0.0";

import { toBytes } from "../bytes.ts";
import { ToolError } from "../results/error.ts";
import { payloadOf } from "../resource.ts";

/** The new state of one file. Text is stored as UTF-8. */
export interface Change {
  /** Missing directories are made. A write follows a symlink here, and a removal does not. */
  readonly path: string;
  /** `null` removes the file. */
  readonly contents: string | Uint8Array | null;
  /** What must be there now, or `null` for nothing. Give what you read, and no other writer's edit is lost. */
  readonly expected?: string | Uint8Array | null;
  /** The path of another change, whose old file gives this one its permissions. */
  readonly movedFrom?: string;
}

/** A file was not as expected. Reading it again and retrying may succeed. */
export class Conflict extends ToolError {}

/**
 * Makes up to 1,000 changes to different files, together or not at all. That holds even if the call times out, its
 * client leaves or the host is killed.
 */
export function commit(changes: readonly Change[]): void {
  const forHost = ({ path, contents, expected, movedFrom }: Change): HostChange => {
    if (contents === undefined) throw new TypeError(`The change to ${path} has no contents. Give null to remove it.`);
    const source = movedFrom === undefined ? undefined : changes.findIndex((other) => other.path === movedFrom);
    if (source === -1) throw new RangeError(`${path} moves from ${movedFrom}, so another change must remove that.`);
    return {
      path,
      followSymlink: contents !== null && source === undefined,
      expected:
        expected === undefined || expected === null
          ? { tag: expected === null ? "absent" : "anything" }
          : { tag: "contents", val: toBytes(expected) },
      contents: contents === null ? undefined : toBytes(contents),
      movedFrom: source,
    };
  };
  try {
    commitOnHost(changes.map(forHost));
  } catch (error) {
    const { kind, message } = payloadOf<{ kind: string; message: string }>(error);
    if (kind === "changed") throw new Conflict(message);
    if (kind === "denied") throw ToolError.denied(message);
    throw kind === "invalid" ? ToolError.invalidInput(message) : new ToolError(message);
  }
}
