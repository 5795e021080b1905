// The sections of a core module, told apart into its state and its code.

const HEADER_BYTES = 8;
// The ids of the sections for memories, globals, data and the count of data. A snapshot changes only these.
const STATE = new Set([5, 6, 11, 12]);

/**
 * Each section, whole. Its first byte is its id.
 * @param {Uint8Array} module
 */
function sectionsOf(module) {
  const sections = [];
  for (let start = HEADER_BYTES, at = start + 1; start < module.length; at = start + 1) {
    let size = 0;
    for (let scale = 1, isLast = false; !isLast; scale *= 128) {
      size += (module[at] & 0x7f) * scale;
      isLast = module[at++] < 0x80;
    }
    sections.push(module.subarray(start, (start = at + size)));
  }
  return sections;
}

/** @param {Uint8Array} module */
export const stateOf = (module) => sectionsOf(module).filter(([id]) => STATE.has(id));

/** @param {Uint8Array} module */
export const codeOf = (module) => sectionsOf(module).filter(([id]) => !STATE.has(id));

/**
 * The code of `module` with the state of `other`, which has the same kinds of section.
 * @param {Uint8Array} module
 * @param {Uint8Array} other
 */
export function withStateOf(module, other) {
  const state = new Map(stateOf(other).map((section) => [section[0], section]));
  const sections = sectionsOf(module).map((section) => state.get(section[0]) ?? section);
  return Buffer.concat([module.subarray(0, HEADER_BYTES), ...sections]);
}
