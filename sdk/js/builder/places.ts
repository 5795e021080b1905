/** Absolute paths. */
export interface Places {
  sdk: string;
  project: string;
  /** For everything that the build makes on the way. */
  work: string;
  toolchain: string;
  out: string;
}

/** From package.json. */
export interface About {
  name: string;
  version: string;
  description: string;
}
