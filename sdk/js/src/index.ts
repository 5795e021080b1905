// eslint-disable-next-line @typescript-eslint/triple-slash-reference -- ambient modules cannot be imported
/// <reference path="./wasi.d.ts" />

/** Write toolcell plugins in TypeScript. Each function that `plugin.ts` exports is a tool. */

export * as config from "./config.ts";
export { Content } from "./content.ts";
export type { Context, Turn } from "./context.ts";
export * as env from "./env.ts";
export { ToolError, type ErrorKind } from "./error.ts";
export * as fs from "./fs.ts";
export { errorForStatus } from "./http/failure.ts";
export type { Integer } from "./integer.ts";
export * as kv from "./kv.ts";
export * as models from "./models.ts";
export { Need } from "./need.ts";
export { Output } from "./output.ts";
