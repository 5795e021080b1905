// Every feature of an SDK. The Rust and Python plugins beside this one pass the same cases.

import { Content, Need, Output, RawJson, ToolError, errorForStatus, sendIfStopped } from "toolcell";
import { config, env, fs, kv, models, tools } from "toolcell";
import type { Context, Finder, FoundTool, Integer } from "toolcell";

export const needs = [
  Need.http("https://api.example.com", "Fetches from it"),
  Need.writeDir("/data", "Copies files"),
  Need.keyValue("Keeps tallies"),
  Need.env("UNITS", "Reports it").optional(),
  Need.config("region", "Reports it").optional(),
  Need.secret("https://api.example.com", "Signs in").optional(),
  Need.fileSetting("catalog", "Lists more tools").optional(),
  Need.models("Asks one"),
  Need.calls(["mock_*"], "Relays calls").optional(),
];

/**
 * Returns its text.
 *
 * @readOnly
 * @example {"text": "ab", "times": 2}
 */
export function echo(
  /** What to return. */
  text: string,
  /** How often. Once if left out. @minimum 1 */
  times?: Integer,
): string {
  return text.repeat(times ?? 1);
}

interface Line {
  /** What is ordered. */
  item: string;
  /** Large costs twice as much. */
  size: "small" | "large";
  /** Of a small one. */
  price: number;
}

interface Bill {
  items: string[];
  total: number;
}

/**
 * Adds up an order.
 *
 * @param lines What to add up.
 * @readOnly
 */
export function order(lines: Line[]): Bill {
  const total = lines.reduce((sum, line) => sum + line.price * (line.size === "large" ? 2 : 1), 0);
  return { items: lines.map((line) => line.item), total };
}

const GIF = Uint8Array.from(atob("R0lGODlhAQABAIAAAAAAAP///ywAAAAAAQABAAACAkQBADs="), (byte) => byte.charCodeAt(0));

/** Returns one of each kind of content. @readOnly */
export function show(): Output {
  return Output.text("a text")
    .with(Content.image("image/gif", GIF))
    .with(Content.document("text/plain", "a document", "notes.txt"))
    .with(Content.searchResult("https://example.com/", "A title", ["a passage"]))
    .count("shown", 4);
}

/**
 * Fails on purpose.
 *
 * @param how `invalid_input`, `denied`, or anything else.
 * @readOnly
 */
export function fail(how: string): void {
  console.warn("about to fail");
  if (how === "invalid_input") throw ToolError.invalidInput("Give another.");
  if (how === "denied") throw ToolError.denied("Not allowed.");
  throw new ToolError("It broke.");
}

/** Meets an error that it does not handle. @readOnly */
export function crash(): void {
  throw new Error("nobody expected this");
}

/**
 * Posts a name as JSON, and returns the reply's status, `x-kind` header and text.
 *
 * @param url Where to post.
 * @name fetch
 */
export async function post(url: string): Promise<string> {
  const address = new URL(url);
  address.searchParams.append("q", "a b&c");
  const headers = { "x-client": "parity", "content-type": "application/json" };
  const response = errorForStatus(
    await fetch(address, { method: "POST", headers, body: JSON.stringify({ name: "é" }) }),
  );
  return `${response.status} ${response.headers.get("X-Kind") ?? "none"} ${await response.text()}`;
}

/**
 * Asks a model.
 *
 * @param prompt What to ask.
 * @readOnly
 */
export async function ask(prompt: string): Promise<string> {
  return (await models.text(prompt)).text;
}

/**
 * Copies a file in upper case, and lists `/data`.
 *
 * @param source The file to read.
 * @param target The file to write.
 * @destructive
 * @exclusive
 */
export function copy(source: string, target: string): string {
  const text = fs.readText(source).toUpperCase();
  fs.write(target, text.slice(0, 2));
  fs.append(target, text.slice(2));
  return fs.list("/data").join(" ");
}

/**
 * Adds one to a tally, moves `inbox` to `last`, and lists the keys.
 *
 * @param key Which tally.
 */
export function tally(key: string): string {
  const count = kv.increment(key);
  const value = kv.get("inbox");
  if (value) {
    kv.set("last", value);
    kv.delete("inbox");
  }
  return `${count}: ${kv.keys().join(" ")}`;
}

/**
 * Moves a file to `/data/old/log` and rewrites `/data/stale`, together.
 *
 * @param path The file to move.
 * @param expected What it must hold.
 */
export function rotate(path: string, expected: string): string {
  try {
    fs.commit([
      { path: "/data/stale", contents: "é" },
      { path: "/data/old/log", contents: expected, expected: null, movedFrom: path },
      { path, contents: null, expected },
    ]);
  } catch (error) {
    if (error instanceof fs.Conflict) return "conflict";
    throw error;
  }
  return "rotated";
}

/**
 * Adds to `items` and removes `inbox`, while another writer gets in first. Gives the number of tries.
 *
 * @param item What to add.
 */
export function push(item: string): number {
  let tries = 0;
  return kv.transaction((store) => {
    const items = store.getJson<string[]>("items") ?? [];
    if (++tries === 1) kv.setJson("items", ["theirs"]);
    store.setJson("items", [...items, item]);
    store.delete("inbox");
    if (!item) throw ToolError.invalidInput("Give an item.");
    return tries;
  });
}

interface Call {
  /** The tool to call. */
  name: string;
  /** A JSON object, as text. */
  input: string;
}

/**
 * Starts all the calls, and then gives a line for each: its text, or its error's code and message.
 *
 * @param calls What to call.
 */
export async function relay(calls: Call[]): Promise<string> {
  const lines = calls.map(async ({ name, input }) => {
    try {
      return (await tools.call(name, JSON.parse(input))).text;
    } catch (error) {
      if (error instanceof tools.CallError) return `${error.code}: ${error.message}`;
      throw error;
    }
  });
  return (await Promise.all(lines)).join("\n");
}

/** Reports `UNITS` and `region`. @readOnly */
export function settings(): string {
  console.log("printed");
  return `${env.get("UNITS") ?? "none"} ${config.get("region") ?? "none"}`;
}

/** Gives the whole seconds since 1970. @readOnly */
export function now(): number {
  return Math.floor(Date.now() / 1000);
}

interface Manner {
  /** In place of "Hello". */
  greeting?: string;
}

/**
 * Greets someone, as the caller's parameters say.
 *
 * @param name Whom to greet.
 * @readOnly
 * @idempotent
 */
export function greet(context: Context<Manner>, name: string): string {
  return `${context.parameters.greeting ?? "Hello"}, ${name}`;
}

const API = "https://api.example.com";

/** Finds `jobs/start`, and a tool for each line `NAME=JSON` of the file or URL in `catalog`. */
export const finder: Finder<{ path: string }> = {
  async discover({ files }) {
    const [file, url] = [files.get("catalog"), config.get("catalog")];
    if (!url) return { tools: [] };
    const text = file ? new TextDecoder().decode(file) : await errorForStatus(await fetch(url)).text();
    const found: FoundTool<{ path: string }>[] = [
      {
        name: "jobs/start",
        description: "Starts a job.",
        inputSchema: { type: "object", properties: { id: { type: "string" } }, required: ["id"] },
        binding: { path: "/jobs/" },
        destructive: true,
      },
      { name: "broken", description: "Is skipped.", inputSchema: { maximum: NaN } },
    ];
    const skipped = [];
    for (const line of text.match(/.+/g) ?? []) {
      const [name, ...value] = line.split("=");
      if (value.length === 0) {
        skipped.push({ name, reason: "it has no value" });
        continue;
      }
      found.push({
        name,
        description: "Gives an entry.",
        outputSchema: { type: "object", properties: { value: { type: "number" } } },
        binding: new RawJson(value.join("=")),
        readOnly: true,
        idempotent: true,
      });
    }
    const needs = [
      Need.http(API, "Runs jobs", { methods: ["PUT", "DELETE"], paths: ["/jobs/{id}"] }),
      Need.secret(API, "Signs in", { header: "x-key", prefix: "Key " }),
    ];
    return { tools: found, skipped, needs, name: "catalog", version: "7.0" };
  },

  async call(call) {
    if (call.name !== "jobs/start") {
      const value = new RawJson(`{"value":${call.bindingJson},"input":${call.inputJson}}`);
      return Output.json(value).with(Content.text(call.name));
    }
    const url = API + call.binding.path + call.input.id;
    await sendIfStopped(url, { method: "DELETE", body: JSON.stringify({ why: "stopped" }) });
    return errorForStatus(await fetch(url, { method: "PUT" })).text();
  },
};
