import { ToolError } from "toolcell";

/**
 * Counts how often a word occurs in a text. Use it when the exact number matters.
 *
 * @param text The text to search.
 * @param word The word to count. Leave it out to count all words.
 * @readOnly
 * @example {"text": "to be or not to be", "word": "be"}
 */
export function count(text: string, word?: string): number {
  const words = text.match(/\S+/g) ?? [];
  if (word === undefined) return words.length;
  if (word.includes(" ")) throw ToolError.invalidInput("Give one word per call.");
  return words.filter((found) => found === word).length;
}
