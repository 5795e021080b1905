/** JSON Schemas from TypeScript types, in a form that suits models: inline, unless a type contains itself. */

import ts from "typescript";

import { annotate, type Schema } from "./docs.ts";
import { refuseZodField, refuseZodInUnion, zodSchemaOf } from "./libraries/zod.ts";
import { errorAt, type Source } from "./program.ts";

const { TypeFlags } = ts;
/** A limit on depth, which ends a generic type that grows with each level and so is never seen as recursive. */
const MAX_DEPTH = 32;
const INSTEAD: [RegExp, string][] = [
  [/^Date$/, "Use a string with `@format date-time`."],
  [/^URL$/, "Use a string with `@format uri`."],
  [/^(Readonly)?Map$/, "Use `Record<string, T>`."],
  [/^(Readonly)?Set$/, "Use an array, with `@uniqueItems`."],
  [/^Promise$/, "Await it first."],
  [/^(Uint8Array|ArrayBuffer|Blob)$/, "Use a base64 string, or return `Content`."],
  [/^(Content|Output)$/, "Return it alone, or add content to `Output.json(value)` with `with`."],
];

/** Derives one root schema, and gathers the definitions that it refers to. */
export class Deriver {
  private readonly source: Source;
  private readonly checker: ts.TypeChecker;
  private readonly isInput: boolean;
  private readonly open = new Set<ts.Type>();
  private readonly names = new Map<ts.Type, string>();
  private readonly definitions: Record<string, Schema> = {};

  constructor(source: Source, direction: "input" | "output") {
    this.source = source;
    this.checker = source.checker;
    this.isInput = direction === "input";
  }

  /** Spells out a root that is a reference, which model APIs refuse, and attaches the definitions. */
  finish(schema: Schema): Schema {
    const { $ref, ...rest } = schema;
    const root = typeof $ref === "string" ? { ...this.definitions[$ref.slice("#/$defs/".length)], ...rest } : schema;
    return this.names.size > 0 ? { ...root, $defs: this.definitions } : root;
  }

  /** An object with these properties or parameters. */
  object(members: { name: string; type: ts.Type; node: ts.Node; isOptional: boolean }[]): Schema {
    const required: string[] = [];
    const properties = members.map(({ name, type, node, isOptional }) => {
      const mayBeAbsent = isOptional || membersOf(type).some(isUndefined);
      if (!mayBeAbsent) required.push(name);
      const written = (node as { type?: ts.TypeNode }).type;
      const fromZod = this.isInput ? zodSchemaOf(this.source, written) : undefined;
      if (fromZod) return [name, annotate(fromZod, node)];
      // The host reads `null` for an optional input as absent, so "or null" would only cost tokens.
      const schema = this.of(type, node, mayBeAbsent && this.isInput);
      return [name, annotate(this.withAliases(schema, written), node)];
    });
    return { type: "object", properties: Object.fromEntries(properties), ...(required.length > 0 && { required }) };
  }

  /** `at` is the place to blame for a type that JSON cannot hold. */
  of(type: ts.Type, at: ts.Node, dropsNull = false): Schema {
    if (type.flags & (TypeFlags.Any | TypeFlags.Unknown)) return {};
    const present = membersOf(type).filter((member) => !isUndefined(member));
    const kept =
      dropsNull && present.length > 1 ? present.filter((member) => !(member.flags & TypeFlags.Null)) : present;
    if (kept.length === 0) throw this.unsupported(type, at, "Use `null`, or leave it out.");
    // Without `null` and `undefined` the compiler finds the union's own name, and so its comment.
    const bare = kept.some((member) => member.flags & TypeFlags.Null) ? type : this.checker.getNonNullableType(type);
    const subject = kept.length === 1 ? kept[0] : bare;

    if (this.open.has(subject) || this.names.has(subject)) return this.reference(subject);
    if (this.open.size > MAX_DEPTH) throw this.unsupported(type, at, "It is nested too deeply. Use a simpler type.");
    this.open.add(subject);
    const schema = this.documented(kept.length === 1 ? this.single(subject, at) : this.union(kept, at), subject);
    this.open.delete(subject);
    const name = this.names.get(subject);
    if (name === undefined) return schema;
    this.definitions[name] = schema;
    return this.reference(subject);
  }

  private reference(type: ts.Type): Schema {
    if (!this.names.has(type)) {
      const base = ((type.aliasSymbol ?? type.symbol)?.name ?? "Type").replace(/\W/g, "_");
      const isTaken = [...this.names.values()].includes(base);
      this.names.set(type, isTaken ? `${base}-${this.names.size}` : base);
    }
    return { $ref: `#/$defs/${this.names.get(type)}` };
  }

  private documented(schema: Schema, type: ts.Type): Schema {
    const symbol = type.aliasSymbol ?? type.symbol;
    const node = symbol?.declarations?.[0];
    const isNamed =
      node && (ts.isInterfaceDeclaration(node) || ts.isTypeAliasDeclaration(node) || ts.isEnumDeclaration(node));
    if (!isNamed || this.source.sdkName(symbol)) return schema;
    return this.source.program.isSourceFileDefaultLibrary(node.getSourceFile()) ? schema : annotate(schema, node);
  }

  /** The compiler forgets an alias of a primitive, such as `type Email = string`, so its comment is found by syntax. */
  private withAliases(schema: Schema, node: ts.TypeNode | undefined): Schema {
    if (!node) return schema;
    if (ts.isTypeOperatorNode(node) || ts.isParenthesizedTypeNode(node)) return this.withAliases(schema, node.type);
    if (ts.isUnionTypeNode(node)) {
      const named = node.types.filter((member) => !["null", "undefined"].includes(member.getText()));
      return named.length === 1 ? this.withAliases(schema, named[0]) : schema;
    }
    const inside = (key: string, element: ts.TypeNode | undefined): Schema =>
      schema[key] ? { ...schema, [key]: this.withAliases(schema[key] as Schema, element) } : schema;
    if (ts.isArrayTypeNode(node)) return inside("items", node.elementType);
    if (!ts.isTypeReferenceNode(node)) return schema;
    const name = node.typeName.getText();
    if (name === "Array" || name === "ReadonlyArray") return inside("items", node.typeArguments?.[0]);
    if (name === "Record") return inside("additionalProperties", node.typeArguments?.[1]);

    let symbol = this.checker.getSymbolAtLocation(node.typeName);
    if (symbol && symbol.flags & ts.SymbolFlags.Alias) symbol = this.checker.getAliasedSymbol(symbol);
    const alias = symbol?.declarations?.find(ts.isTypeAliasDeclaration);
    if (!alias || alias.typeParameters || schema.$ref || this.source.sdkName(symbol)) return schema;
    return {
      ...annotate(this.withAliases(schema, alias.type), alias),
      ...(!!schema.examples && { examples: schema.examples }),
    };
  }

  private union(members: ts.Type[], at: ts.Node): Schema {
    const isBoolean = members.filter(({ flags }) => flags & TypeFlags.BooleanLiteral).length === 2;
    const values: unknown[] = [];
    const choices: Schema[] = isBoolean ? [{ type: "boolean" }] : [];
    for (const member of members) {
      if (member.flags & TypeFlags.Null || (isBoolean && member.flags & TypeFlags.BooleanLiteral)) continue;
      const value = this.literal(member);
      if (value === undefined) choices.push(this.of(member, at));
      else values.push(value);
    }
    if (values.length > 0) choices.unshift(enumOf(values));
    refuseZodInUnion(choices, at);
    if (members.some(({ flags }) => flags & TypeFlags.Null)) {
      const [only] = choices;
      if (choices.length === 1 && typeof only.type === "string") {
        return { ...only, type: [only.type, "null"], ...(values.length > 0 && { enum: [...values, null] }) };
      }
      choices.push({ type: "null" });
    }
    return choices.length === 1 ? choices[0] : { anyOf: choices };
  }

  private literal(type: ts.Type): string | number | boolean | undefined {
    if (type.isStringLiteral() || type.isNumberLiteral()) return type.value;
    return type.flags & TypeFlags.BooleanLiteral ? this.checker.typeToString(type) === "true" : undefined;
  }

  private single(type: ts.Type, at: ts.Node): Schema {
    const value = this.literal(type);
    if (value !== undefined) return enumOf([value]);
    if (type.flags & TypeFlags.StringLike) return { type: "string" };
    if (type.flags & TypeFlags.NumberLike) return { type: "number" };
    if (type.flags & TypeFlags.Null) return { type: "null" };
    if (type.flags & TypeFlags.NonPrimitive) return { type: "object" };
    if (type.flags & TypeFlags.BigIntLike) throw this.unsupported(type, at, "Use `Integer`, or a string of digits.");
    if (type.isIntersection()) {
      if (type.getProperty("__toolcellInteger")) return { type: "integer" };
      const branded = type.types.find(({ flags }) => flags & (TypeFlags.StringLike | TypeFlags.NumberLike));
      if (branded) return this.single(branded, at);
    } else if (!(type.flags & TypeFlags.Object)) {
      throw this.unsupported(type, at, "Use a concrete type made of strings, numbers, booleans, arrays and objects.");
    }
    if (this.checker.isTupleType(type)) return this.tuple(type as ts.TupleTypeReference, at);
    if (this.checker.isArrayType(type)) {
      const [item] = this.checker.getTypeArguments(type as ts.TypeReference);
      return item.flags & TypeFlags.Never
        ? { type: "array", maxItems: 0 }
        : { type: "array", items: this.item(item, at) };
    }
    return this.record(type, at);
  }

  private item(type: ts.Type, at: ts.Node): Schema {
    // In an array, `JSON.stringify` writes `undefined` as `null`.
    const isNullable = !this.isInput && membersOf(type).some(isUndefined);
    return this.of(isNullable ? this.checker.getNullableType(type, TypeFlags.Null) : type, at);
  }

  private tuple(type: ts.TupleTypeReference, at: ts.Node): Schema {
    const { fixedLength, minLength, elementFlags } = type.target;
    if (elementFlags.length > fixedLength + 1) throw this.unsupported(type, at, "Put the rest element last.");
    const items = this.checker.getTypeArguments(type).map((item) => this.item(item, at));
    return {
      type: "array",
      ...(fixedLength > 0 && { prefixItems: items.slice(0, fixedLength) }),
      minItems: minLength,
      ...(items.length > fixedLength ? { items: items[fixedLength] } : { maxItems: fixedLength }),
    };
  }

  private record(type: ts.Type, at: ts.Node): Schema {
    const isCallable = (type: ts.Type): boolean =>
      type.getCallSignatures().length + type.getConstructSignatures().length > 0;
    const members = this.checker.getPropertiesOfType(type).map((property) => {
      const node = property.declarations?.[0] ?? at;
      if (this.isInput) refuseZodField(this.source, node, at);
      const isOptional = (property.flags & ts.SymbolFlags.Optional) !== 0;
      return { name: property.name, type: this.checker.getTypeOfSymbol(property), node, isOptional };
    });
    const isClass = (type.symbol?.flags ?? 0) & ts.SymbolFlags.Class;
    if (isClass || isCallable(type) || members.some((member) => isCallable(member.type))) {
      const advice = INSTEAD.find(([pattern]) => pattern.test(type.symbol?.name ?? ""))?.[1];
      throw this.unsupported(type, at, advice ?? "Use an interface that has only data: no class, function or method.");
    }
    // The compiler gives each of several returned literals the others' properties, as `undefined`.
    const schema = this.object(members.filter((member) => !(member.isOptional && isUndefined(member.type))));
    const [index] = this.checker.getIndexInfosOfType(type);
    if (!index) return schema;
    const fromZod = this.isInput ? zodSchemaOf(this.source, index.declaration?.type) : undefined;
    return {
      ...(members.length > 0 ? schema : { type: "object" }),
      ...(index.keyType.flags & TypeFlags.Number && { propertyNames: { pattern: "^-?[0-9]+(\\.[0-9]+)?$" } }),
      additionalProperties: index.type.flags & TypeFlags.Never ? false : (fromZod ?? this.of(index.type, at)),
    };
  }

  private unsupported(type: ts.Type, at: ts.Node, advice: string): Error {
    return errorAt(at, `JSON cannot hold \`${this.checker.typeToString(type)}\`. ${advice}`);
  }
}

export function membersOf(type: ts.Type): ts.Type[] {
  return type.isUnion() ? type.types : [type];
}

export function isUndefined(type: ts.Type): boolean {
  return (type.flags & TypeFlags.VoidLike) !== 0;
}

function enumOf(values: unknown[]): Schema {
  const types = new Set(values.map((value) => (Number.isInteger(value) ? "integer" : typeof value)));
  if (types.has("number")) types.delete("integer");
  return { type: types.size === 1 ? [...types][0] : [...types], enum: values };
}
