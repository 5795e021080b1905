import assert from "node:assert/strict";
import { test } from "node:test";

import { codeOf, withStateOf } from "../builder/jco/sections.mjs";

/** A module whose `f` gives `result`, and whose memory of `pages` starts with 200 times `fill`. */
function moduleWith(result: number, pages: number, fill: number): Uint8Array {
  const [header, types, functions] = [[0, 97, 115, 109, 1, 0, 0, 0], [1, 5, 1, 96, 0, 1, 127], [3, 2, 1, 0]];
  const exports = [7, 9, 2, 1, 102, 0, 0, 1, 109, 2, 0];
  const data = [11, 207, 1, 1, 0, 65, 0, 11, 200, 1, ...Array<number>(200).fill(fill)];
  const [memory, code] = [[5, 3, 1, 0, pages], [10, 6, 1, 4, 0, 65, result, 11]];
  return Uint8Array.from([header, types, functions, memory, exports, code, data].flat());
}

test("a kept engine gets the new snapshot's memory, and keeps its own code", () => {
  assert.deepEqual(Uint8Array.from(withStateOf(moduleWith(1, 1, 7), moduleWith(2, 3, 9))), moduleWith(1, 3, 9));
});

test("two snapshots have the same code only if nothing but their state differs", () => {
  assert.deepEqual(codeOf(moduleWith(1, 1, 7)), codeOf(moduleWith(1, 3, 9)));
  assert.notDeepEqual(codeOf(moduleWith(1, 1, 7)), codeOf(moduleWith(2, 1, 7)));
});
