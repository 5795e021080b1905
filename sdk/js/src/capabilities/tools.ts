/**
 * Calls the host's other tools, as the same caller. Ask for them with `Need.calls`. Read-only calls overlap. Any other
 * runs alone, in the order in which it started. Calls that have not finished when the tool settles are cancelled.
 */

import * as host from "toolcell:host/tools@1.0.0";

import { parseExactly } from "../parse.ts";
import { payloadOf } from "../resource.ts";
import { Content } from "../results/content.ts";
import { ToolError } from "../results/error.ts";

/** What another tool returned. */
export interface CallOutput {
  /** Its text parts, with a line break between them. Without any, this is `structured`. */
  readonly text: string;
  /** JSON text that satisfies the tool's output schema, if it has one. */
  readonly structured: string | undefined;
  /** Its images and documents, which a tool can return as they are. */
  readonly media: Content[];
  /** The host's remarks, such as why an image was left out. */
  readonly notes: string[];
  /** Parses `structured`, or else `text`. An integer that a `number` would round is an error. */
  json<T = unknown>(): T;
}

/** A call that `start` began. */
export interface Pending {
  /** Whether its outcome is known. Outcomes arrive only after some call's `result`, or `wait`, was called. */
  readonly isDone: boolean;
  /** Rejects with a `CallError` if the call failed, whose code is `cancelled` after `cancel`. */
  result(): Promise<CallOutput>;
  /** Ends the call, which may already have had its effect. One that is done keeps its result. */
  cancel(): void;
}

/** A call to another tool failed. If it is not caught, this tool's call is a plain failure: `code: message`. */
export class CallError extends ToolError {
  override name = "CallError";
  /** One of the host's error codes, such as `invalid_input`, `denied` or `timeout`. */
  readonly code: string;

  constructor(code: string, message: string) {
    super(message);
    this.code = code;
  }

  protected override get explanation(): string {
    return `${this.code}: ${this.message}`;
  }
}

const SHORTEST_TURN_MS = 20;
const LONGEST_TURN_MS = 250;

/** For each ticket, what records the outcome of its call. */
const underWay = new Map<number, (outcome: CallOutput | CallError) => Pending>();
/** Each `wait` that has not resolved, with its deadline. */
const waiters = new Map<(finished: Pending[]) => void, number>();
let isCollecting = false;

/** The tools that this call may call, sorted. */
export function names(): string[] {
  return [...host.names()];
}

/** Calls a tool. It starts at once, so several calls in `Promise.all` overlap. It rejects with a `CallError`. */
export async function call(name: string, input: object = {}): Promise<CallOutput> {
  return start(name, input).result();
}

/** Starts a call that can be cancelled. Throws a `CallError` if the host refuses, or a `TypeError` for wrong input. */
export function start(name: string, input: object = {}): Pending {
  const ticket = startOnHost(String(name), toJson(input));
  let settle: (outcome: CallOutput | CallError) => void;
  const outcome = new Promise<CallOutput | CallError>((resolve) => (settle = resolve));
  const finish = (value: CallOutput | CallError): Pending => {
    underWay.delete(ticket);
    pending.isDone = true;
    settle(value);
    return pending;
  };
  const pending = {
    isDone: false,
    async result(): Promise<CallOutput> {
      void collect();
      const value = await outcome;
      if (value instanceof CallError) throw value;
      return value;
    },
    cancel(): void {
      if (pending.isDone) return;
      host.cancel(ticket);
      finish(new CallError("cancelled", "The call was cancelled."));
    },
  };
  underWay.set(ticket, finish);
  return pending;
}

/**
 * Resolves to the calls that finish next, or to none after `timeoutMs`. It gives no call that was already done.
 * Without a timeout, it resolves to none as soon as no call is under way.
 */
export function wait(timeoutMs = Infinity): Promise<Pending[]> {
  return new Promise((resolve) => {
    if (Number.isNaN(+timeoutMs)) throw new RangeError("A timeout is a number of milliseconds.");
    waiters.set(resolve, Date.now() + +timeoutMs);
    void collect();
  });
}

/**
 * Hands out outcomes until no call is left. The engine's event loop cannot wait for the host's calls, so this blocks
 * for short turns and lets timers and requests run between. Each turn costs fuel, so a long wait takes longer turns.
 */
async function collect(): Promise<void> {
  if (isCollecting) return;
  isCollecting = true;
  let idleSince = Date.now();
  while (underWay.size > 0 || waiters.size > 0) {
    // Every promise chain that can go on does so first, and may start more calls.
    await new Promise((resume) => setTimeout(resume, 0));
    const turn = Math.min(Math.max((Date.now() - idleSince) / 16, SHORTEST_TURN_MS), LONGEST_TURN_MS);
    const finished = takeTurn(turn);
    if (finished.length > 0) idleSince = Date.now();
    for (const [resolve, deadline] of waiters) {
      if (finished.length > 0 || (deadline === Infinity ? underWay.size === 0 : Date.now() >= deadline)) {
        waiters.delete(resolve);
        resolve([...finished]);
      }
    }
  }
  isCollecting = false;
}

function takeTurn(longestMs: number): Pending[] {
  const untilDeadline = Math.min(...waiters.values()) - Date.now();
  if (underWay.size === 0 && untilDeadline === Infinity) return [];
  const finished = host.wait(BigInt(Math.ceil(Math.max(Math.min(longestMs, untilDeadline), 0))));
  return [...finished].flatMap(({ ticket, outcome: { tag, val } }) => {
    return underWay.get(ticket)?.(tag === "ok" ? toOutput(val) : new CallError(val.code, val.message)) ?? [];
  });
}

function startOnHost(name: string, input: string): number {
  try {
    return host.start(name, input);
  } catch (error) {
    const { code, message } = payloadOf<host.Failure>(error);
    throw new CallError(code, message);
  }
}

function toJson(input: object): string {
  const json: string | undefined = JSON.stringify(input, (_, value: unknown) => {
    // These would silently become `null`.
    if (typeof value === "number" && !Number.isFinite(value)) throw new TypeError(`JSON cannot hold ${value}.`);
    // The host's parser refuses the escape that a lone surrogate would get.
    return typeof value === "string" ? value.toWellFormed() : value;
  });
  if (json?.startsWith("{")) return json;
  throw new TypeError("A tool's input is an object.");
}

function toOutput({ text, structured, media, notes }: host.Output): CallOutput {
  return {
    text,
    structured: structured ?? undefined,
    // The bindings have a realm of their own, whose arrays fail our `instanceof`.
    media: [...media].map(({ mediaType, data, title }) => {
      const bytes = new Uint8Array(data);
      if (mediaType.startsWith("image/")) return Content.image(mediaType, bytes);
      return Content.document(mediaType, bytes, title);
    }),
    notes: [...notes],
    json: () => parseExactly(structured ?? text, (problem) => new ToolError(`Cannot read the result: ${problem}`)),
  };
}
