/** The exports of a component that has a finder. Only the entry point that the build writes imports this. */

import { contextOf, type Context, type WitContext } from "../context.ts";
import { parseExactly } from "../parse.ts";
import { settle, toOutput, wrongInput, type Provider, type WitOutput } from "../provider.ts";
import { ToolError } from "../results/error.ts";
import { Output } from "../results/output.ts";
import type { Finder, Found, FoundCall, FoundTool } from "./finder.ts";
import { toText } from "./json.ts";

export interface Exports {
  provider: Provider;
  finder: { discover(request: { files: { setting: string; data: Uint8Array }[] }): object | Promise<object> };
}

export function withFinder(provider: Provider, finder: Finder): Exports {
  return {
    provider: {
      describe: provider.describe,
      call(name, input, host) {
        // A found tool may have the name of an exported one, so only its binding tells them apart.
        const binding = host.extensions.find(({ name }) => name === "binding")?.value;
        if (binding === undefined) return provider.call(name, input, host);
        return settle(() => finder.call(callOf(name, binding, input, host)), outputOf);
      },
    },
    finder: {
      discover(request) {
        const files = new Map(request.files.map(({ setting, data }) => [setting, data]));
        return settle(() => finder.discover({ files }), witFound);
      },
    },
  };
}

/** The JSON is parsed only if it is read, so that a tool can pass on numbers that it could not hold. */
function callOf(name: string, bindingJson: string, inputJson: string, host: WitContext): FoundCall {
  let binding: unknown;
  let input: FoundCall["input"] | undefined;
  return {
    name,
    bindingJson,
    inputJson,
    get binding() {
      return (binding ??= parseExactly(bindingJson, wrongBinding));
    },
    get input() {
      return (input ??= parseExactly<FoundCall["input"]>(inputJson, wrongInput));
    },
    context: contextOf(host, false) as Context,
  };
}

function wrongBinding(problem: string): ToolError {
  return new ToolError(`The tool's binding is wrong: ${problem} Tell the operator.`);
}

function outputOf(value: unknown): WitOutput {
  const structured: unknown = value instanceof Output ? value["structured"] : undefined;
  return { ...toOutput(value, false), structured: structured === undefined ? undefined : toText(structured) };
}

// Each string goes through `String`, since the bindings trap on any other value that `any` lets by.

function witFound(found: Found): object {
  const skipped = (found.skipped ?? []).map(({ name, reason }) => ({ name: String(name), reason: String(reason) }));
  const tools = found.tools.flatMap((tool) => {
    try {
      return [witTool(tool)];
    } catch (error) {
      const reason = `a schema or its binding is not JSON: ${(error as Error).message}`;
      skipped.push({ name: String(tool.name), reason });
      return [];
    }
  });
  return {
    name: String(found.name ?? ""),
    version: String(found.version ?? ""),
    description: String(found.description ?? ""),
    tools,
    skipped,
    needs: (found.needs ?? []).map((need) => need["wit"]),
    extensions: [],
  };
}

function witTool(found: FoundTool): object {
  const tool = {
    name: String(found.name),
    description: String(found.description ?? ""),
    inputSchema: toText(found.inputSchema ?? { type: "object" }),
    inputExamples: [],
    outputSchema: found.outputSchema ? toText(found.outputSchema) : undefined,
    parametersSchema: undefined,
    hints: { readOnly: !!found.readOnly, idempotent: !!found.idempotent, destructive: !!found.destructive },
    extensions: [],
  };
  return { tool, binding: toText(found.binding ?? null) };
}
