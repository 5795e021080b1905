// eslint-disable-next-line @typescript-eslint/triple-slash-reference -- ambient modules cannot be imported
/// <reference path="./wasi.d.ts" />

/** Write toolcell plugins in TypeScript. Each function that `plugin.ts` exports is a tool. */

export * as config from "./capabilities/config.ts";
export { Content } from "./results/content.ts";
export type { Context, Turn } from "./context.ts";
export type { DiscoveryRequest, Finder, Found, FoundCall, FoundTool } from "./discovery/finder.ts";
export * as env from "./capabilities/env.ts";
export { ToolError, type ErrorKind } from "./results/error.ts";
export * as fs from "./capabilities/fs.ts";
export { errorForStatus } from "./http/failure.ts";
export type { Integer } from "./integer.ts";
export * as kv from "./capabilities/kv.ts";
export * as models from "./capabilities/models.ts";
export { Need } from "./need.ts";
export { Output } from "./results/output.ts";
export { RawJson } from "./discovery/json.ts";
export { sendIfStopped } from "./http/stopped.ts";
export * as tools from "./capabilities/tools.ts";
