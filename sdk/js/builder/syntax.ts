/** Reads and adapts a bundled script. */

import rewritePattern from "regexpu-core";
import ts from "typescript";

/** Every identifier, and every string that is used as an index. */
export function namesIn(code: string): Set<string> {
  const names = new Set<string>();
  walk(code, (node) => {
    if (ts.isIdentifier(node)) names.add(node.text);
    else if (ts.isElementAccessExpression(node) && ts.isStringLiteralLike(node.argumentExpression)) {
      names.add(node.argumentExpression.text);
    }
  });
  return names;
}

/** The engine has no Unicode tables, so `\p{L}` in a regular expression would be a syntax error. */
export function expandUnicodeProperties(code: string): string {
  const property = /\\p\{/i;
  if (!property.test(code)) return code;
  let expanded = "";
  let copied = 0;
  walk(code, (node, file) => {
    if (!ts.isRegularExpressionLiteral(node) || !property.test(node.text)) return;
    const end = node.text.lastIndexOf("/");
    const flags = node.text.slice(end + 1);
    const options = { unicodePropertyEscapes: "transform", unicodeSetsFlag: "transform" } as const;
    const pattern = rewritePattern(node.text.slice(1, end), flags, options);
    expanded += `${code.slice(copied, node.getStart(file))}/${pattern}/${flags.replace("v", "u")}`;
    copied = node.end;
  });
  return expanded + code.slice(copied);
}

/** Visits the nodes in source order. It does not recurse, since a minified chain of commas would overflow the stack. */
function walk(code: string, visit: (node: ts.Node, file: ts.SourceFile) => void): void {
  const file = ts.createSourceFile("plugin.js", code, ts.ScriptTarget.Latest);
  const pending: ts.Node[] = [file];
  for (let node; (node = pending.pop());) {
    visit(node, file);
    const children: ts.Node[] = [];
    node.forEachChild((child) => void children.push(child));
    for (const child of children.reverse()) pending.push(child);
  }
}
