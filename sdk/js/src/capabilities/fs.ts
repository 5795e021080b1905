/** Files in the directories that the operator granted. Ask for one with `Need.readDir` or `Need.writeDir`. */

import { getDirectories, type Descriptor } from "wasi:filesystem/preopens@0.2.12";

import { concat, toBytes } from "../bytes.ts";
import { commit } from "./commit.ts";
import { ToolError } from "../results/error.ts";
import { borrow, payloadOf } from "../resource.ts";

export { commit, Conflict, type Change } from "./commit.ts";

/** A directory that the plugin may use. */
export interface GrantedDir {
  readonly path: string;
  readonly writable: boolean;
}

/** What a path leads to. */
export interface Stat {
  readonly kind: "file" | "directory" | "other";
  /** In bytes. */
  readonly size: number;
  readonly modified: Date | undefined;
}

const FOLLOW = { symlinkFollow: true };
const CHUNK = 65536;
/** The most that WASI takes in one blocking write. */
const STREAM_CHUNK = 4096;
const REFUSALS = ["access", "not-permitted", "read-only"];
const EXPLANATIONS: Record<string, string> = {
  "no-entry": "it does not exist. Check the path.",
  exist: "it already exists. Choose another path.",
  "is-directory": "it is a directory. Give the path of a file.",
  // What reading an open directory gives.
  "bad-descriptor": "it is not a file. Give the path of a file.",
  "not-directory": "a part of the path is not a directory. Check the path.",
  "not-empty": "the directory is not empty. Remove what is in it first.",
  "name-too-long": "the name is too long. Shorten it.",
  quota: "the directory's quota is used up. Write less, or remove something.",
  "insufficient-space": "there is no space left. Write less, or remove something.",
};

let preopens: [Descriptor, string][] | undefined;

/** The directories granted to this call. */
export function grantedDirs(): GrantedDir[] {
  return (preopens ??= getDirectories()).map(([dir, path]) => ({ path, writable: dir.getFlags().mutateDirectory }));
}

/** The bytes of a file. */
export function read(path: string): Uint8Array<ArrayBuffer> {
  return at("read", path, (dir, rest) =>
    borrow(dir.openAt(FOLLOW, rest, {}, { read: true }), (file) => {
      const chunks: Uint8Array[] = [];
      for (let offset = 0n; ;) {
        const [chunk, isEnd] = file.read(BigInt(CHUNK), offset);
        chunks.push(chunk);
        offset += BigInt(chunk.length);
        if (isEnd) return concat(chunks);
      }
    }),
  );
}

/** The text of a UTF-8 file. */
export function readText(path: string): string {
  const bytes = read(path);
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    throw new ToolError(`Cannot read ${path}: it is not UTF-8 text. Choose another file.`);
  }
}

/** Makes or replaces a file and any missing directories, whole or not at all. A file keeps its permissions. */
export function write(path: string, data: string | Uint8Array): void {
  commit([{ path, contents: toBytes(data) }]);
}

/** Adds to the end of a file, making it if need be. A call that is stopped may add only a part. */
export function append(path: string, data: string | Uint8Array): void {
  const bytes = toBytes(data);
  at("write", path, (dir, rest) =>
    borrow(dir.openAt(FOLLOW, rest, { create: true }, { write: true }), (file) =>
      // The host finds the end for each write, so that two calls cannot write over each other.
      borrow(file.appendViaStream(), (stream) => {
        for (let done = 0; done < bytes.length; done += STREAM_CHUNK) {
          stream.blockingWriteAndFlush(bytes.slice(done, done + STREAM_CHUNK));
        }
      }),
    ),
  );
}

/** The names in a directory, sorted. */
export function list(path: string): string[] {
  return at("list", path, (dir, rest) =>
    borrow(dir.openAt(FOLLOW, rest, { directory: true }, { read: true }), (opened) =>
      borrow(opened.readDirectory(), (entries) => {
        const names: string[] = [];
        for (let entry; (entry = entries.readDirectoryEntry());) names.push(entry.name);
        return names.sort();
      }),
    ),
  );
}

/** What is at a path, or `undefined` if nothing is. */
export function stat(path: string): Stat | undefined {
  return at("read", path, (dir, rest) => {
    try {
      const { type, size, dataModificationTimestamp: time } = dir.statAt(FOLLOW, rest);
      return {
        kind: type === "regular-file" ? "file" : type === "directory" ? "directory" : "other",
        size: Number(size),
        modified: time ? new Date(Number(time.seconds) * 1e3 + time.nanoseconds / 1e6) : undefined,
      };
    } catch (error) {
      if (payloadOf(error) === "no-entry") return undefined;
      throw error;
    }
  });
}

/** Makes a directory and its parents. One that already exists is no error. */
export function makeDir(path: string): void {
  at("make", path, (dir, rest) => {
    const names = rest.split("/");
    for (let count = 1; count <= names.length; count++) {
      const parent = names.slice(0, count).join("/");
      try {
        dir.createDirectoryAt(parent);
      } catch (error) {
        if (payloadOf(error) !== "exist" || dir.statAt(FOLLOW, parent).type !== "directory") throw error;
      }
    }
  });
}

/** Removes a file or an empty directory. */
export function remove(path: string): void {
  at("remove", path, (dir, rest) => {
    if (dir.statAt({ symlinkFollow: false }, rest).type === "directory") dir.removeDirectoryAt(rest);
    else dir.unlinkFileAt(rest);
  });
}

/** Moves a file or a directory, replacing a file that is in the way. */
export function rename(from: string, to: string): void {
  at("move", from, (dir, rest) => dir.renameAt(rest, ...locate("write", to)));
}

function at<T>(verb: string, path: string, action: (dir: Descriptor, rest: string) => T): T {
  try {
    return action(...locate(verb, path));
  } catch (error) {
    const payload = payloadOf<string | object>(error);
    // A stream's error has no code, and is most often a full disk or quota.
    const code = typeof payload === "string" ? payload : "insufficient-space";
    if (REFUSALS.includes(code)) {
      throw ToolError.denied(`Cannot ${verb} ${path}: it is outside this tool's grants. Ask the operator to allow it.`);
    }
    throw new ToolError(`Cannot ${verb} ${path}: ${EXPLANATIONS[code] ?? `the host reported "${code}".`}`);
  }
}

/** The innermost granted directory that holds a path, and the way from there. The host judges any `..`. */
function locate(verb: string, path: string): [Descriptor, string] {
  const split = (path: string): string[] => path.split("/").filter((name) => name !== "" && name !== ".");
  const names = split(path);
  const holder = (preopens ??= getDirectories())
    .map(([dir, root]) => ({ dir, root: split(root) }))
    .filter(({ root }) => root.every((name, index) => name === names[index]))
    .sort((a, b) => b.root.length - a.root.length)[0];
  if (holder) return [holder.dir, names.slice(holder.root.length).join("/") || "."];
  const roots = preopens.map(([, root]) => root).join(" or ");
  const advice = roots ? `Use a path under ${roots}.` : "Ask the operator to grant one.";
  throw ToolError.denied(`Cannot ${verb} ${path}: it is in no granted directory. ${advice}`);
}
