/** Finds the tools among what `plugin.ts` exports. */

import ts from "typescript";

import { descriptionOf, jsonOf, tagsOf, unknownTag, type Tag } from "./docs.ts";
import { BuildError } from "./failure.mjs";
import type { ZodUse } from "./libraries/zod.ts";
import { errorAt, type Source } from "./program.ts";
import { contextParameters, readInputs, readOutput, type Argument } from "./signature.ts";

const FLAGS = ["readOnly", "idempotent", "destructive", "exclusive"];
const TAGS = [...FLAGS, "example", "name", "answers", "check"];

/** A `tool` of the contract, as the bindings take it. */
export interface Definition {
  name: string;
  description: string;
  inputSchema: string;
  inputExamples: string[];
  outputSchema: string | undefined;
  parametersSchema: string | undefined;
  hints: { readOnly: boolean; idempotent: boolean; destructive: boolean };
  extensions: { name: string; value: string }[];
}

export interface Tool {
  exported: string;
  args: Argument[];
  /** The export that checks the caller's parameters. */
  check: string | undefined;
  definition: Definition;
}

export interface Plugin {
  tools: Tool[];
  hasNeeds: boolean;
  /** The export that finds more tools at load. */
  finder: string | undefined;
  zodUses: ZodUse[];
}

interface Export {
  name: string;
  node: ts.Node;
  type: ts.Type;
}

export function readPlugin(source: Source): Plugin {
  const { checker } = source;
  const module = checker.getSymbolAtLocation(source.entry);
  const exports = (module ? checker.getExportsOfModule(module) : []).flatMap((exported): Export[] => {
    const symbol = exported.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(exported) : exported;
    const node = symbol.valueDeclaration;
    return node ? [{ name: exported.name, node, type: checker.getTypeOfSymbol(symbol) }] : [];
  });
  const functions = exports.filter(({ type }) => type.getCallSignatures().length > 0);
  const checks = functions.flatMap(({ node }) => tagsOf(node).flatMap((tag) => (tag.name === "check" ? tag.text : [])));

  const names = new Set<string>();
  const tools = functions
    .filter(({ name }) => !checks.includes(name))
    .map((exported) => {
      const tool = readTool(source, exported, functions);
      const name = tool.definition.name.replaceAll("-", "_");
      if (names.has(name)) throw errorAt(exported.node, `Another tool is named \`${name}\` too. Rename one.`);
      names.add(name);
      return tool;
    });
  const finder = readFinder(source, exports);
  if (tools.length === 0 && !finder) {
    throw new BuildError("plugin.ts has no tool. Write one as `export function name(…)`.");
  }

  const needs = exports.find(({ name }) => name === "needs");
  const item = needs?.type.getNumberIndexType();
  if (needs && !(item && (source.sdkName(item.symbol) === "Need" || item.flags & ts.TypeFlags.Never))) {
    throw errorAt(needs.node, '`needs` must be an array of `Need`, such as `[Need.keyValue("Keeps notes")]`.');
  }
  return { tools, hasNeeds: needs !== undefined, finder, zodUses: source.zodUses };
}

function readFinder(source: Source, exports: Export[]): string | undefined {
  const [finder, second] = exports.filter(({ type }) => source.sdkName(type.symbol) === "Finder");
  if (second) throw errorAt(second.node, `A plugin has one finder. Merge this one with \`${finder.name}\`.`);
  const untyped = exports.find(({ name, type }) => name === "finder" && type.getProperty("discover"));
  if (untyped && !finder) throw errorAt(untyped.node, "State the finder's type: `export const finder: Finder = …`.");
  return finder?.name;
}

function readTool(source: Source, { name: exported, node, type }: Export, functions: Export[]): Tool {
  const [signature, overload] = type.getCallSignatures();
  if (overload || signature.typeParameters) throw errorAt(node, "A tool cannot be overloaded or generic. Use a union.");
  if (exported === "default") throw errorAt(node, "A tool needs a name. Export it without `default`.");
  const description = descriptionOf(node);
  if (!description) {
    throw errorAt(
      node,
      `Say what \`${exported}\` does in a /** comment */, for the model. If it is no tool, do not export it.`,
    );
  }

  const tags = tagsOf(node).map((tag) => (tag.name === "readonly" ? { ...tag, name: "readOnly" } : tag));
  for (const tag of tags) {
    if (!TAGS.includes(tag.name)) throw unknownTag(tag, TAGS);
    if (FLAGS.includes(tag.name) && tag.text)
      throw errorAt(tag.node, `@${tag.name} takes no text. Put the description first.`);
  }
  const find = (name: string): Tag | undefined => tags.find((tag) => tag.name === name);
  const hints = { readOnly: !!find("readOnly"), idempotent: !!find("idempotent"), destructive: !!find("destructive") };
  if (hints.readOnly && hints.destructive)
    throw errorAt(node, "A tool cannot be @readOnly and @destructive. Remove one.");
  const name = find("name")?.text ?? exported;
  if (!/^[\w-]{1,64}$/.test(name)) {
    throw errorAt(node, "A tool's name is 1 to 64 letters, digits, `_` and `-`. Give it one with @name.");
  }

  const { args, inputSchema, parametersSchema } = readInputs(source, signature);
  const outputSchema = readOutput(source, signature);
  const [answers, check] = [find("answers"), find("check")];
  if (check) vetCheck(source, check, signature, functions);
  if (answers && !/^(memory|text_editor\.\w+)$/.test(answers.text)) {
    throw errorAt(answers.node, "@answers takes `memory` or `text_editor.COMMAND`.");
  }
  const extensions = Object.entries({ answers: answers?.text, exclusive: !!find("exclusive"), check: !!check });
  const definition = {
    name,
    description,
    inputSchema: JSON.stringify(inputSchema),
    inputExamples: tags.filter((tag) => tag.name === "example").map(example),
    outputSchema: outputSchema && JSON.stringify(outputSchema),
    parametersSchema: parametersSchema && JSON.stringify(parametersSchema),
    hints,
    extensions: extensions.flatMap(([name, value]) => (value ? { name, value: JSON.stringify(value) } : [])),
  };
  return { exported, args, check: check?.text, definition };
}

function example(tag: Tag): string {
  const json = JSON.stringify(jsonOf(tag));
  if (!json.startsWith("{")) throw errorAt(tag.node, '@example takes the whole input, such as {"text": "a"}.');
  return json;
}

function vetCheck(source: Source, tag: Tag, tool: ts.Signature, functions: Export[]): void {
  const { checker } = source;
  const types = ({ parameters }: ts.Signature): ts.Type[] =>
    parameters.map((symbol) => checker.getTypeOfSymbol(symbol));
  const context = types(tool).find(
    (type) => (contextParameters(source, type)?.flags ?? 0) & ts.TypeFlags.StructuredType,
  );
  if (!context) throw errorAt(tag.node, "@check is for a tool that takes a `Context` with parameters.");
  const check = functions.find(({ name }) => name === tag.text)?.type.getCallSignatures()[0];
  if (!check || check.parameters.length !== 1 || !checker.isTypeAssignableTo(context, types(check)[0])) {
    throw errorAt(
      tag.node,
      `@check must name an exported function that takes one \`${checker.typeToString(context)}\`.`,
    );
  }
}
