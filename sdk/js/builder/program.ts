/** Loads the author's code, and checks its types. */

import { readdirSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import ts from "typescript";

import { BuildError } from "./failure.mjs";
import { whyNot } from "./libraries/advice.ts";
import type { ZodUse } from "./libraries/zod.ts";
import type { Places } from "./places.ts";

const MAX_SHOWN = 10;
const NODE_ADVICE =
  'A plugin does not run on Node. Use `fs`, `env` and `kv` from "toolcell", and `fetch`, `crypto` and `Uint8Array`.';
const PACKAGE_ADVICE = "If that is a package, add it with `npm install`.";

export interface Source {
  program: ts.Program;
  checker: ts.TypeChecker;
  entry: ts.SourceFile;
  /** The name under which the SDK declares a type, if it is the SDK's. */
  sdkName(symbol: ts.Symbol | undefined): string | undefined;
  /** The zod schemas that the tools' inputs name. Deriving a JSON schema adds to it. */
  zodUses: ZodUse[];
}

export function checkedProgram({ sdk, project }: Pick<Places, "sdk" | "project">): Source {
  const entry = join(project, "plugin.ts");
  const declarations = readdirSync(project).filter((name) => name.endsWith(".d.ts"));
  const roots = [entry, join(sdk, "src/index.ts"), ...declarations.map((name) => join(project, name))];
  const program = ts.createProgram(roots, compilerOptions(sdk, project));
  // Making the checker gives each node its parent, which `errorAt` needs.
  const checker = program.getTypeChecker();
  const isSdk = (file: ts.SourceFile): boolean => resolve(file.fileName).startsWith(join(sdk, "src"));

  const files = program.getSourceFiles().filter((file) => !isSdk(file) && !program.isSourceFileDefaultLibrary(file));
  // This comes first, since the compiler would ask for such a package's types.
  files.filter((file) => !file.isDeclarationFile).forEach(refuseHopelessImports);
  report(project, program.getOptionsDiagnostics());
  report(
    project,
    files.flatMap((file) => program.getSyntacticDiagnostics(file)),
  );
  report(
    project,
    files.flatMap((file) => program.getSemanticDiagnostics(file)),
  );
  return {
    program,
    checker,
    entry: program.getSourceFile(entry)!,
    sdkName: (symbol) => (symbol?.declarations?.some((node) => isSdk(node.getSourceFile())) ? symbol.name : undefined),
    zodUses: [],
  };
}

function refuseHopelessImports(file: ts.SourceFile): void {
  for (const { importClause, moduleSpecifier } of file.statements.filter(ts.isImportDeclaration)) {
    const bindings = importClause?.namedBindings;
    const onlyTypes =
      importClause?.isTypeOnly ||
      (!importClause?.name &&
        bindings &&
        ts.isNamedImports(bindings) &&
        bindings.elements.every((it) => it.isTypeOnly));
    const problem = !onlyTypes && ts.isStringLiteral(moduleSpecifier) && whyNot(moduleSpecifier.text);
    if (problem) throw errorAt(moduleSpecifier, problem);
  }
}

/** An error that names the place of `node`. */
export function errorAt(node: ts.Node, message: string): BuildError {
  const file = node.getSourceFile();
  const { line, character } = file.getLineAndCharacterOfPosition(node.getStart());
  return new BuildError(`${relative(".", file.fileName)}:${line + 1}:${character + 1}: ${message}`);
}

function compilerOptions(sdk: string, project: string): ts.CompilerOptions {
  const own = optionsIn(project, "tsconfig.json");
  return {
    ...optionsIn(sdk, "tsconfig.plugin.json"),
    ...own,
    pathsBasePath: project,
    paths: { ...own.paths, toolcell: [join(sdk, "src/index.ts")] },
    // Without it, a schema could not tell what may be null.
    strictNullChecks: true,
    noEmit: true,
  };
}

/** Leaves out `extends`, which names the SDK's options at a place where only `toolcell build` puts them. */
function optionsIn(folder: string, name: string): ts.CompilerOptions {
  const path = join(folder, name).replaceAll("\\", "/");
  if (!ts.sys.fileExists(path)) return {};
  const { config, error } = ts.readConfigFile(path, ts.sys.readFile);
  const { options, errors } = ts.convertCompilerOptionsFromJson(config?.compilerOptions, folder, path);
  report(folder, error ? [error] : errors);
  return options;
}

function report(folder: string, diagnostics: readonly ts.Diagnostic[]): void {
  const errors = diagnostics.filter(({ category }) => category === ts.DiagnosticCategory.Error);
  if (errors.length === 0) return;
  const shown = errors.slice(0, MAX_SHOWN).map(({ file, start = 0, messageText }) => {
    const text = ts.flattenDiagnosticMessageText(messageText, "\n");
    // The compiler's own advice, to install Node's types, would only put the failure off.
    const message = text
      .replace(/Do you need to install type definitions for node\?.*/, NODE_ADVICE)
      .replace(/^Cannot find module '[^./].*' or its corresponding type declarations\.$/, `$& ${PACKAGE_ADVICE}`);
    if (!file) return message;
    const { line, character } = file.getLineAndCharacterOfPosition(start);
    const code = file.text.slice(start - character).split(/\r?\n/, 1)[0];
    const caret = `${code.slice(0, character).replace(/[^\t]/g, " ")}^`;
    return `${relative(folder, file.fileName)}:${line + 1}:${character + 1}: ${message}\n  ${code}\n  ${caret}`;
  });
  if (errors.length > MAX_SHOWN) shown.push(`and ${errors.length - MAX_SHOWN} more`);
  throw new BuildError(shown.join("\nerror: "));
}
