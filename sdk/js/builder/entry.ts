/** Writes the module that ties the author's functions to the contract. */

import { join } from "node:path";

import type { About, Places } from "./places.ts";
import type { Argument } from "./signature.ts";
import type { Plugin, Tool } from "./tools.ts";

const quote = JSON.stringify;

/** `preludes` are modules of the SDK that must run before the author's code. */
export function entryPoint(
  { sdk, project }: Pick<Places, "sdk" | "project">,
  about: About,
  { tools, hasNeeds, finder, zodUses }: Plugin,
  preludes: string[],
): string {
  const manifest = { ...about, tools: tools.map((tool) => tool.definition) };
  const provider = `provide(manifest, ${hasNeeds ? "plugin.needs" : "[]"}, entries)`;
  const exports = finder
    ? [
        `import { withFinder } from ${quote(join(sdk, "src/discovery/exports.ts"))};`,
        `export const { provider, finder } = withFinder(${provider}, plugin[${quote(finder)}]);`,
      ]
    : [`export const provider = ${provider};`];
  const zod = [
    `import { applyZod } from ${quote(join(sdk, "src/zod/apply.ts"))};`,
    ...zodUses.map(({ file, name }) => `import { ${name} } from ${quote(file)};`),
    `applyZod(manifest.tools, entries, [${zodUses.map(({ name }) => `${name}()`)}]);`,
  ];
  return [
    ...preludes.map((path) => `import ${quote(join(sdk, "src", path))};`),
    `import { contextOf } from ${quote(join(sdk, "src/context.ts"))};`,
    `import { provide } from ${quote(join(sdk, "src/provider.ts"))};`,
    `import * as plugin from ${quote(join(project, "plugin.ts"))};`,
    `const entries = new Map([${tools.map(entry).join(", ")}]);`,
    `const manifest = ${quote(manifest)};`,
    ...(zodUses.length > 0 ? zod : []),
    ...exports,
  ].join("\n");
}

function entry({ exported, args, check, definition }: Tool): string {
  const argument = (arg: Argument): string => {
    if (arg === "context") return `contextOf(host, ${definition.parametersSchema !== undefined})`;
    if (arg === "input") return "input";
    const name = quote(arg.property);
    // Every object inherits `constructor` and the like.
    return arg.property in {} ? `Object.hasOwn(input, ${name}) ? input[${name}] : undefined` : `input[${name}]`;
  };
  const call = (name: string, args: Argument[]): string =>
    `(input, host) => plugin[${quote(name)}](${args.map(argument)})`;
  const fields = [`run: ${call(exported, args)}`, `isStructured: ${definition.outputSchema !== undefined}`];
  if (check) fields.push(`check: ${call(check, ["context"])}`);
  return `[${quote(definition.name)}, { ${fields.join(", ")} }]`;
}
