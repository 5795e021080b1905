/** Temporary plugins, taken through the builder as far as Node can follow. */

import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { after } from "node:test";

import { bundle, type Script } from "../builder/bundle.ts";
import { entryPoint } from "../builder/entry.ts";
import { checkedProgram } from "../builder/program.ts";
import { readPlugin, type Definition } from "../builder/tools.ts";

export const sdk = dirname(import.meta.dirname);

const root = mkdtempSync(join(tmpdir(), "toolcell-"));
mkdirSync(join(root, "node_modules"));
symlinkSync(join(sdk, "node_modules/zod"), join(root, "node_modules/zod"), "junction");
after(() => rmSync(root, { recursive: true }));

export function folderWith(files: Record<string, string>): string {
  const folder = mkdtempSync(join(root, "plugin-"));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  return folder;
}

export function toolsOf(code: string): Definition[] {
  const project = folderWith({ "plugin.ts": code });
  return readPlugin(checkedProgram({ sdk, project })).tools.map((tool) => tool.definition);
}

export function scriptOf(code: string, files: Record<string, string> = {}): Promise<Script> {
  const places = { sdk, project: folderWith({ "plugin.ts": code, ...files }) };
  const plugin = readPlugin(checkedProgram(places));
  const about = { name: "sample", version: "1.2.3", description: "A sample" };
  return bundle(places, (preludes) => entryPoint(places, about, plugin, preludes), plugin.zodUses);
}
