/** A failure that the author can put right. It is shown without a stack. */
export class BuildError extends Error {
  /** @override */
  name = "BuildError";
}
