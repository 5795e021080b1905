/**
 * Returns its text.
 *
 * @readOnly
 */
export function echo(text: string): string {
  return text;
}
