/**
 * Finds the zod schemas behind input types such as `z.infer<typeof S>`. The type has lost their rules, so each leaves
 * a placeholder in the JSON schema, which `src/zod` fills from the schema itself when the plugin loads.
 */

import { realpathSync } from "node:fs";
import ts from "typescript";

import { PLACEHOLDER } from "../../src/zod/rule.ts";
import { annotate, type Schema } from "../docs.ts";
import { errorAt, type Source } from "../program.ts";

/** One mention of a schema. `code` goes at the end of `file`, and exports the schema's `Rule` as `name`. */
export interface ZodUse {
  file: string;
  name: string;
  code: string;
}

const INFERRING = ["infer", "output", "input", "TypeOf", "Infer"];
const CANNOT_FOLLOW =
  "The rules of a zod schema would be lost in this type. Make the whole type with zod, as with `S.partial()`, " +
  "`S.pick()`, `S.extend()` or `z.union()`, and take its `z.infer`.";

/** The JSON schema, with placeholders, of a type that is zod's, or an array or a record of such a type. */
export function zodSchemaOf(source: Source, node: ts.TypeNode | undefined): Schema | undefined {
  if (!node || isForeign(node)) return undefined;
  const schema = follow(source, node, new Set());
  if (!schema && mentionsZod(source, node, new Set())) throw errorAt(node, CANNOT_FOLLOW);
  return schema;
}

/** Catches what no annotation shows, such as an interface that extends an inferred type. */
export function refuseZodField({ checker }: Source, declaration: ts.Node, at: ts.Node): void {
  const isField = ts.isPropertyAssignment(declaration) || ts.isShorthandPropertyAssignment(declaration);
  if (!isField || isForeign(declaration)) return;
  const type = checker.getTypeAtLocation(declaration);
  if (type.getProperty("_zod") ?? type.getProperty("safeParse")) throw errorAt(at, CANNOT_FOLLOW);
}

/** In a union, nothing would tell which member's schemas should parse a value. */
export function refuseZodInUnion(choices: Schema[], at: ts.Node): void {
  if (choices.length > 1 && JSON.stringify(choices).includes(PLACEHOLDER)) throw errorAt(at, CANNOT_FOLLOW);
}

function follow(source: Source, node: ts.TypeNode, seen: Set<ts.Node>): Schema | undefined {
  if (seen.has(node)) return undefined;
  seen.add(node);
  const inside = (type: string, key: string, element: ts.TypeNode | undefined): Schema | undefined => {
    const schema = element && follow(source, element, seen);
    return schema && { type, [key]: schema };
  };
  const isReadonly = ts.isTypeOperatorNode(node) && node.operator === ts.SyntaxKind.ReadonlyKeyword;
  if (isReadonly || ts.isParenthesizedTypeNode(node)) return follow(source, node.type, seen);
  if (ts.isArrayTypeNode(node)) return inside("array", "items", node.elementType);
  if (ts.isUnionTypeNode(node)) {
    const [only, second] = node.types.filter((member) => !["null", "undefined"].includes(member.getText()));
    const schema = only && !second ? follow(source, only, seen) : undefined;
    const isNullable = node.types.some((member) => member.getText() === "null");
    return schema && isNullable ? { anyOf: [schema, { type: "null" }] } : schema;
  }
  if (!ts.isTypeReferenceNode(node)) return undefined;
  const [name, [first, second] = []] = [node.typeName.getText(), node.typeArguments];
  if (name === "Readonly") return first && follow(source, first, seen);
  if (name === "Array" || name === "ReadonlyArray") return inside("array", "items", first);
  if (name === "Record" && first?.getText() === "string") return inside("object", "additionalProperties", second);
  const alias = aliasOf(source, node);
  if (!alias) return undefined;
  if (isInferring(alias)) return placeholder(source, node, alias.name.text === "input");
  const schema = alias.typeParameters || isForeign(alias) ? undefined : follow(source, alias.type, seen);
  return schema && annotate(schema, alias);
}

/** Unless a member may be picked out, those of an object type are left out: each is looked at with its own schema. */
function mentionsZod(source: Source, node: ts.Node, seen: Set<ts.Node>, withMembers = false): boolean {
  if (seen.has(node) || (ts.isTypeLiteralNode(node) && !withMembers) || isForeign(node)) return false;
  seen.add(node);
  if (ts.isTypeQueryNode(node) && isOfSchema(source, node.exprName)) return true;
  const alias = aliasOf(source, node);
  if (alias && isInferring(alias)) return true;
  const interfaces = declarationsOf(source, node).filter(ts.isInterfaceDeclaration);
  const inherited = interfaces.flatMap((each) => [...(each.heritageClauses ?? []), ...(withMembers ? each.members : [])]);
  const isDeep = withMembers || ts.isIndexedAccessTypeNode(node);
  const mentions = (other: ts.Node): boolean => mentionsZod(source, other, seen, isDeep);
  return (alias !== undefined && mentions(alias.type)) || inherited.some(mentions) || (node.forEachChild(mentions) ?? false);
}

/** Whether `name` is a zod schema or a member of one. The values of an enum lose nothing as a type. */
function isOfSchema(source: Source, name: ts.EntityName): boolean {
  if (source.checker.getTypeAtLocation(name).getProperty("_zod")) return true;
  return ts.isQualifiedName(name) && !["options", "enum"].includes(name.right.text) && isOfSchema(source, name.left);
}

function placeholder(source: Source, node: ts.TypeReferenceNode, keepsInput: boolean): Schema {
  const query = node.typeArguments?.[0];
  if (!query || !ts.isTypeQueryNode(query)) {
    throw errorAt(node, "The build cannot find this zod schema. Name a top-level constant, as in `z.infer<typeof S>`.");
  }
  if (!source.checker.getTypeFromTypeNode(query).getProperty("_zod")) {
    throw errorAt(
      node,
      'This is a schema of zod 3, which has no JSON Schema. Run `npm install zod@4`, and import from "zod".',
    );
  }
  const index = source.zodUses.length;
  const name = `__toolcellZod${index}`;
  const [head, ...rest] = query.exprName.getText().split(".");
  const imported = importOf(query.getSourceFile(), head.trim(), `${name}Value`);
  const schema = [imported ? `${name}Value` : head, ...rest].join(".");
  const code = [
    imported,
    `import { toJSONSchema as ${name}Describe, safeParseAsync as ${name}Parse } from "zod/v4/core";`,
    `export const ${name} = () => ({ schema: ${schema}, keepsInput: ${keepsInput},`,
    `  toJSONSchema: ${name}Describe, safeParseAsync: ${name}Parse });`,
  ];
  source.zodUses.push({ file: realpathSync(query.getSourceFile().fileName), name, code: code.join("\n") });
  return { ...commentsIn(source, source.checker.getTypeFromTypeNode(node), []), [PLACEHOLDER]: index };
}

/** The file's own import may be of the type alone, so the value is imported again. */
function importOf(file: ts.SourceFile, local: string, as: string): string {
  for (const { importClause, moduleSpecifier } of file.statements.filter(ts.isImportDeclaration)) {
    const [bindings, from] = [importClause?.namedBindings, `from ${moduleSpecifier.getText()};`];
    if (importClause?.name?.text === local) return `import ${as} ${from}`;
    if (bindings && ts.isNamespaceImport(bindings)) {
      if (bindings.name.text === local) return `import * as ${as} ${from}`;
      continue;
    }
    const named = bindings?.elements.find(({ name }) => name.text === local);
    if (named) return `import { ${(named.propertyName ?? named.name).getText()} as ${as} } ${from}`;
  }
  return "";
}

/** What the comments on a schema's fields say, in the shape of its JSON schema. */
function commentsIn(source: Source, whole: ts.Type, open: ts.Type[]): Schema {
  const { checker } = source;
  const type = checker.getNonNullableType(whole);
  if (open.includes(type) || !(type.flags & ts.TypeFlags.Object)) return {};
  const below = (inner: ts.Type): Schema => commentsIn(source, inner, [...open, type]);
  if (checker.isArrayType(type)) return { items: below(checker.getTypeArguments(type as ts.TypeReference)[0]) };
  const fields = checker.getPropertiesOfType(type).flatMap((field) => {
    const node = field.declarations?.[0];
    return node && !isForeign(node) ? [[field.name, annotate(below(checker.getTypeOfSymbol(field)), node)]] : [];
  });
  return { properties: Object.fromEntries(fields) };
}

function declarationsOf({ checker }: Source, node: ts.Node): ts.Declaration[] {
  const name = ts.isTypeReferenceNode(node) ? node.typeName : ts.isExpressionWithTypeArguments(node) && node.expression;
  let symbol = name ? checker.getSymbolAtLocation(name) : undefined;
  if (symbol && symbol.flags & ts.SymbolFlags.Alias) symbol = checker.getAliasedSymbol(symbol);
  return symbol?.declarations ?? [];
}

function aliasOf(source: Source, node: ts.Node): ts.TypeAliasDeclaration | undefined {
  return declarationsOf(source, node).find(ts.isTypeAliasDeclaration);
}

function isInferring(alias: ts.TypeAliasDeclaration): boolean {
  return INFERRING.includes(alias.name.text) && alias.getSourceFile().fileName.includes("/node_modules/zod/");
}

/** A declaration file has no values, so its types count as plain ones. */
function isForeign(node: ts.Node): boolean {
  return node.getSourceFile().isDeclarationFile;
}
