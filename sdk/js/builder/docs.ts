/** Reads descriptions and tags from JSDoc comments. */

import ts from "typescript";

import { errorAt } from "./program.ts";

export type Schema = Record<string, unknown>;

export interface Tag {
  name: string;
  text: string;
  node: ts.Node;
}

/**
 * Tags that are meant for people or for other tools. Any other unknown tag is an error, since a misspelt limit would
 * not hold.
 */
const IGNORED = new Set([
  ..."param returns return throws see remarks deprecated since todo author license copyright".split(" "),
  ..."template typeParam internal public private privateRemarks defaultValue".split(" "),
]);
const COUNTS = ["minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"];
const BOUNDS = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"];
const KEYWORDS = [...BOUNDS, ...COUNTS, "uniqueItems", "pattern", "format", "default", "example"];
const APPLIES_TO: [RegExp, string[]][] = [
  [/Length$|^pattern$/, ["string"]],
  [/Items$/, ["array"]],
  [/Properties$/, ["object"]],
  [/imum$|^multipleOf$/, ["number", "integer"]],
];

function commentOf(node: ts.Node): ts.JSDoc | undefined {
  const holder = ts.isVariableDeclaration(node) ? node.parent.parent : node;
  // The compiler's public functions mix in the tags of parents, and hide a comment that has `@param` beside it.
  return (holder as { jsDoc?: ts.JSDoc[] }).jsDoc?.at(-1) ?? inlineCommentOf(holder);
}

/** The compiler drops a member's comment unless it starts a line, so in a one-line type it is parsed again, alone. */
function inlineCommentOf(node: ts.Node): ts.JSDoc | undefined {
  if (node.pos < 0) return undefined;
  const { fileName, text } = node.getSourceFile();
  const range = ts.getTrailingCommentRanges(text, node.pos)?.at(-1);
  // A comment that ends its line describes the member before it.
  if (!range || text.slice(range.end, node.getStart()).includes("\n")) return undefined;
  // Padding with blanks keeps the comment's position, which error messages give.
  const alone = `${text.slice(0, range.pos).replace(/[^\n]/g, " ")}${text.slice(range.pos, range.end)} let a;`;
  const [statement] = ts.createSourceFile(fileName, alone, ts.ScriptTarget.Latest, true).statements;
  return (statement as { jsDoc?: ts.JSDoc[] }).jsDoc?.at(-1);
}

export function descriptionOf(node: ts.Node): string {
  const param = ts.isParameter(node) ? ts.getJSDocParameterTags(node)[0] : undefined;
  const own = ts.getTextOfJSDocComment(commentOf(node)?.comment);
  const text = own || ts.getTextOfJSDocComment(param?.comment)?.replace(/^- /, "") || "";
  return unwrapLines(text.replace(/\{@link(?:code|plain)? ([^}]*?) ?\}/g, "$1"));
}

export function tagsOf(node: ts.Node): Tag[] {
  return (commentOf(node)?.tags ?? [])
    .map((tag) => ({ name: tag.tagName.text, text: ts.getTextOfJSDocComment(tag.comment)?.trim() ?? "", node: tag }))
    .filter(({ name }) => !IGNORED.has(name));
}

export function jsonOf({ name, text, node }: Tag): unknown {
  try {
    return JSON.parse(text.replace(/^```\w*|```$/g, ""));
  } catch {
    throw errorAt(node, `@${name} takes one JSON value. Put names and text in double quotes.`);
  }
}

export function unknownTag({ name, node }: Tag, known: string[]): Error {
  return errorAt(node, `@${name} means nothing here. Use one of ${known.map((name) => `@${name}`).join(", ")}.`);
}

/** Adds what the comment on `node` says to a schema. */
export function annotate(schema: Schema, node: ts.Node): Schema {
  const description = descriptionOf(node);
  const annotated: Schema = description ? { ...schema, description } : { ...schema };
  // An author cannot put right the comments of a dependency.
  const isForeign = node.getSourceFile().fileName.includes("/node_modules/");
  for (const tag of tagsOf(node)) {
    try {
      const value = valueOf(tag, schema);
      if (tag.name === "example") annotated.examples = [...((annotated.examples as unknown[]) ?? []), value];
      else annotated[tag.name] = value;
    } catch (error) {
      if (!isForeign) throw error;
    }
  }
  return annotated;
}

function valueOf(tag: Tag, schema: Schema): unknown {
  const { name, text, node } = tag;
  if (name.startsWith("x-")) return text ? jsonOf(tag) : true;
  if (!KEYWORDS.includes(name)) throw unknownTag(tag, [...KEYWORDS, "x-…"]);
  const types = APPLIES_TO.find(([pattern]) => pattern.test(name))?.[1];
  if (types && schema.type && !types.some((type) => [schema.type].flat().includes(type))) {
    throw errorAt(node, `@${name} has no effect on a value of type ${schema.type}. Remove it, or change the type.`);
  }
  if (name === "uniqueItems") return text !== "false";
  if (name === "default" || name === "example") return jsonOf(tag);
  if (name === "pattern" || name === "format") {
    if (!text) throw errorAt(node, `@${name} needs a value after it.`);
    return text;
  }
  const number = text ? Number(text) : NaN;
  if (COUNTS.includes(name) ? Number.isInteger(number) && number >= 0 : Number.isFinite(number)) return number;
  throw errorAt(node, `@${name} takes a number and nothing else, as in \`@${name} 1\`. Put the description first.`);
}

/** Joins hard-wrapped lines, which cost tokens. Paragraphs, lists, headings, tables, quotes and code keep theirs. */
function unwrapLines(doc: string): string {
  const lines: string[] = [];
  let isInFence = false;
  let canContinue = false;
  for (const line of doc.trim().split(/\r?\n/)) {
    const words = line.trim();
    const isFence = /^(```|~~~)/.test(words);
    const standsAlone: boolean = isInFence || isFence || /^([#|>]|$)/.test(words);
    // A list's number has two digits at most, so that a sentence that wraps before "1970." starts no list.
    const isItem = /^([-*+]|\d\d?[.)]) /.test(words);
    if (canContinue && !standsAlone && !isItem) {
      lines[lines.length - 1] += ` ${words}`;
      continue;
    }
    lines.push(line.trimEnd());
    canContinue = !standsAlone && (isItem || !line.startsWith("    "));
    if (isFence) isInFence = !isInFence;
  }
  return lines.join("\n");
}
