/** What a function's parameters and result mean for a tool. */

import ts from "typescript";

import { PLACEHOLDER } from "../src/zod/rule.ts";
import type { Schema } from "./docs.ts";
import { zodSchemaOf } from "./libraries/zod.ts";
import { errorAt, type Source } from "./program.ts";
import { Deriver, isUndefined, membersOf } from "./schema.ts";

const { TypeFlags } = ts;
const TEXT = TypeFlags.StringLike | TypeFlags.NumberLike | TypeFlags.BooleanLike | TypeFlags.BigIntLike;
const NOTHING = TypeFlags.VoidLike | TypeFlags.Null | TypeFlags.Never;
const ONE_OBJECT = "This must be one object type. Move a union or an array into a property.";

/** What to pass for a parameter. */
export type Argument = "context" | "input" | { property: string };

export interface Inputs {
  args: Argument[];
  inputSchema: Schema;
  parametersSchema: Schema | undefined;
}

export function readInputs(source: Source, signature: ts.Signature): Inputs {
  const deriver = new Deriver(source, "input");
  const members: Parameters<Deriver["object"]>[0] = [];
  let whole: Schema | undefined;
  let parametersSchema: Schema | undefined;

  const args = signature.parameters.map((symbol): Argument => {
    const node = symbol.valueDeclaration as ts.ParameterDeclaration;
    const type = source.checker.getTypeOfSymbol(symbol);
    const context = contextParameters(source, type);
    if (context) {
      parametersSchema = isUndefined(context) ? undefined : closedSchema(source, context, node);
      return "context";
    }
    if (node.dotDotDotToken) throw errorAt(node, "A tool cannot take a rest parameter. Take an array.");
    if (whole || (!ts.isIdentifier(node.name) && members.length > 0)) {
      throw errorAt(node, "A destructured parameter is the whole input. Move the other parameters into it.");
    }
    if (!ts.isIdentifier(node.name)) {
      whole = zodRoot(source, node.type, node) ?? objectSchema(deriver, type, node);
      for (const element of node.name.elements) {
        if (!ts.isBindingElement(element)) continue;
        addDefault(source, whole, (element.propertyName ?? element.name).getText(), element.initializer);
      }
      return "input";
    }
    members.push({ name: symbol.name, type, node, isOptional: Boolean(node.questionToken ?? node.initializer) });
    return { property: symbol.name };
  });

  const inputSchema = whole ?? deriver.finish(deriver.object(members));
  for (const { name, node } of members)
    addDefault(source, inputSchema, name, (node as ts.ParameterDeclaration).initializer);
  const misfit = Object.keys(inputSchema.properties as Schema).find((name) => !/^[\w.-]{1,64}$/.test(name));
  if (misfit !== undefined) {
    throw errorAt(
      signature.getDeclaration(),
      `Rename \`${misfit}\`: a name is 1 to 64 letters, digits, \`_\`, \`.\` and \`-\`.`,
    );
  }
  return { args, inputSchema, parametersSchema };
}

/** The `P` of a `Context<P>`. */
export function contextParameters(source: Source, type: ts.Type): ts.Type | undefined {
  const bare = source.checker.getNonNullableType(type);
  return source.sdkName(bare.symbol) === "Context"
    ? source.checker.getTypeArguments(bare as ts.TypeReference)[0]
    : undefined;
}

/** The output schema, which a tool that returns only text or content does not have. */
export function readOutput(source: Source, signature: ts.Signature): Schema | undefined {
  const { checker } = source;
  const declaration = signature.getDeclaration();
  const at = declaration.type ?? declaration.name ?? declaration;
  const type = checker.getAwaitedType(signature.getReturnType()) ?? signature.getReturnType();
  if (type.flags & TypeFlags.Any)
    throw errorAt(at, "This tool returns `any`. State its type, or `unknown` for any JSON.");

  const argumentOf = (type: ts.Type): ts.Type => checker.getTypeArguments(type as ts.TypeReference)[0];
  const isOutput = (type: ts.Type): boolean => source.sdkName(type.symbol) === "Output";
  const isContent = (type: ts.Type): boolean =>
    source.sdkName((checker.isArrayType(type) ? argumentOf(type) : type).symbol) === "Content" ||
    (isOutput(type) && isUndefined(argumentOf(type)));
  const isText = (type: ts.Type): boolean =>
    type.isIntersection() ? type.types.some(isText) : (type.flags & TEXT) !== 0;

  const members = membersOf(type);
  if (members.every((member) => member.flags & NOTHING || isText(member) || isContent(member))) return undefined;
  const values = members.some(isOutput)
    ? [...new Set(members.map((one) => (isOutput(one) ? argumentOf(one) : one)))]
    : [type];
  if (members.some(isContent) || values.flatMap(membersOf).some(isUndefined)) {
    throw errorAt(
      at,
      "This tool returns a structured value only sometimes. Always return one, or throw a `ToolError`.",
    );
  }
  const deriver = new Deriver(source, "output");
  const choices = values.map((value) => deriver.of(value, at));
  const schema = deriver.finish(choices.length === 1 ? choices[0] : { anyOf: choices });
  // MCP takes an output schema only if its root says that it is an object.
  const isObject = (schema.anyOf as Schema[] | undefined)?.every((choice) => choice.type === "object");
  return isObject ? { type: "object", ...schema } : schema;
}

/** Whether a zod schema is that of an object shows only when the plugin loads. */
function zodRoot(source: Source, written: ts.TypeNode | undefined, at: ts.Node): Schema | undefined {
  const schema = zodSchemaOf(source, written);
  if (schema && schema.type !== "object" && !(PLACEHOLDER in schema)) throw errorAt(at, ONE_OBJECT);
  return schema && { properties: {}, ...schema };
}

function objectSchema(deriver: Deriver, type: ts.Type, at: ts.Node): Schema {
  const schema = deriver.finish(deriver.of(type, at));
  if (schema.type !== "object") throw errorAt(at, ONE_OBJECT);
  // Some APIs refuse an object schema without `properties`.
  return { ...schema, properties: schema.properties ?? {} };
}

/**
 * The schema of the caller's parameters. It refuses unknown keys, since a misspelt limit would otherwise be ignored.
 */
function closedSchema(source: Source, type: ts.Type, at: ts.ParameterDeclaration): Schema {
  const written = at.type && ts.isTypeReferenceNode(at.type) ? at.type.typeArguments?.[0] : undefined;
  const fromZod = zodRoot(source, written ?? at.type, at);
  if (fromZod) return fromZod;
  const schema = objectSchema(new Deriver(source, "input"), type, at);
  return { ...schema, additionalProperties: schema.additionalProperties ?? false };
}

function addDefault({ checker }: Source, object: Schema, name: string, initializer: ts.Expression | undefined): void {
  const property = (object.properties as Record<string, Schema>)[name];
  if (!initializer || !property) return;
  const type = checker.getTypeAtLocation(initializer);
  if (type.isStringLiteral() || type.isNumberLiteral()) property.default ??= type.value;
  else if (type.flags & TypeFlags.BooleanLiteral) property.default ??= checker.typeToString(type) === "true";
}
