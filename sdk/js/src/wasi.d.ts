// The parts of the host's interfaces that the SDK calls. A `result` throws its error as `payload`.

declare module "wasi:cli/environment@0.2.12" {
  export function getEnvironment(): [string, string][];
}

declare module "wasi:config/store@0.2.0-rc.1" {
  export function get(key: string): string | undefined;
}

declare module "wasi:keyvalue/store@0.2.0-draft" {
  export interface Bucket {
    get(key: string): Uint8Array | undefined;
    set(key: string, value: Uint8Array): void;
    delete(key: string): void;
    listKeys(cursor: bigint | undefined): { keys: string[]; cursor?: bigint };
  }
  export function open(identifier: string): Bucket;
}

declare module "wasi:keyvalue/atomics@0.2.0-draft" {
  import type { Bucket } from "wasi:keyvalue/store@0.2.0-draft";
  export function increment(bucket: Bucket, key: string, delta: bigint): bigint;
}

declare module "wasi:filesystem/preopens@0.2.12" {
  export interface Descriptor {
    getFlags(): { mutateDirectory: boolean };
    openAt(
      pathFlags: { symlinkFollow: boolean },
      path: string,
      openFlags: { create?: boolean; directory?: boolean },
      flags: { read?: boolean; write?: boolean },
    ): Descriptor;
    read(length: bigint, offset: bigint): [Uint8Array, boolean];
    appendViaStream(): { blockingWriteAndFlush(bytes: Uint8Array): void };
    readDirectory(): { readDirectoryEntry(): { name: string } | undefined };
    statAt(
      pathFlags: { symlinkFollow: boolean },
      path: string,
    ): { type: string; size: bigint; dataModificationTimestamp?: { seconds: bigint; nanoseconds: number } };
    createDirectoryAt(path: string): void;
    removeDirectoryAt(path: string): void;
    unlinkFileAt(path: string): void;
    renameAt(path: string, to: Descriptor, toPath: string): void;
  }
  export function getDirectories(): [Descriptor, string][];
}

declare module "toolcell:host/files@1.0.0" {
  export interface Change {
    path: string;
    followSymlink: boolean;
    expected: { tag: "anything" | "absent" } | { tag: "contents"; val: Uint8Array };
    contents: Uint8Array | undefined;
    movedFrom: number | undefined;
  }
  export function commit(changes: Change[]): void;
}

declare module "toolcell:host/storage@1.0.0" {
  type Entry = { key: string; value: Uint8Array | undefined };
  export function commit(bucket: string, expected: Entry[], changes: Entry[]): boolean;
}

declare module "toolcell:host/tools@1.0.0" {
  export interface Output {
    text: string;
    structured?: string;
    media: { mediaType: string; data: Uint8Array; title?: string }[];
    notes: string[];
  }
  export interface Failure {
    code: string;
    message: string;
  }
  type Outcome = { tag: "ok"; val: Output } | { tag: "err"; val: Failure };
  export function names(): string[];
  export function start(name: string, input: string): number;
  export function wait(timeoutMs: bigint | undefined): { ticket: number; outcome: Outcome }[];
  export function cancel(ticket: number): void;
}

declare module "wasi:io/poll@0.2.12" {
  export interface Pollable {
    ready(): boolean;
  }
  export function poll(events: Pollable[]): Uint32Array;
}

declare module "wasi:clocks/monotonic-clock@0.2.12" {
  import type { Pollable } from "wasi:io/poll@0.2.12";
  export function subscribeDuration(nanoseconds: bigint): Pollable;
}

declare module "wasi:http/types@0.2.12" {
  import type { Pollable } from "wasi:io/poll@0.2.12";
  type Result<T, E> = { tag: "ok"; val: T } | { tag: "err"; val: E };
  export class Fields {
    append(name: string, value: Uint8Array): void;
    entries(): [string, Uint8Array][];
  }
  export class OutgoingRequest {
    constructor(headers: Fields);
    setMethod(method: { tag: string; val?: string }): void;
    setScheme(scheme: { tag: "HTTP" | "HTTPS" }): void;
    setAuthority(authority: string): void;
    setPathWithQuery(path: string): void;
    body(): OutgoingBody;
  }
  export class OutgoingBody {
    write(): { subscribe(): Pollable; checkWrite(): bigint; write(bytes: Uint8Array): void; flush(): void };
    static finish(body: OutgoingBody, trailers: undefined): void;
  }
  export interface IncomingResponse {
    status(): number;
    headers(): Fields;
    consume(): { stream(): { subscribe(): Pollable; read(length: bigint): Uint8Array } };
  }
  export interface FutureIncomingResponse {
    subscribe(): Pollable;
    get(): Result<Result<IncomingResponse, { tag: string }>, undefined> | undefined;
  }
  export function httpErrorCode(error: unknown): { tag: string } | undefined;
}

declare module "wasi:http/outgoing-handler@0.2.12" {
  import type { FutureIncomingResponse, OutgoingRequest } from "wasi:http/types@0.2.12";
  export function handle(request: OutgoingRequest, options: undefined): FutureIncomingResponse;
}
