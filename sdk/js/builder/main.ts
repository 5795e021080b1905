/** The steps of a build, once the toolchain is there. */

import { bundle } from "./bundle.ts";
import { componentize } from "./jco/componentize.ts";
import { entryPoint } from "./entry.ts";
import type { About, Places } from "./places.ts";
import { checkedProgram } from "./program.ts";
import { readPlugin } from "./tools.ts";

export async function build(places: Places, about: About): Promise<void> {
  console.error("Checking types");
  const plugin = readPlugin(checkedProgram(places));
  const names = plugin.tools.map((tool) => tool.definition.name).concat(plugin.finder ?? []);
  console.error(`Bundling ${names.join(", ")}`);
  const script = await bundle(places, (preludes) => entryPoint(places, about, plugin, preludes), plugin.zodUses);
  for (const warning of script.warnings) console.error(`warning: ${warning}`);
  componentize(places, script);
}
