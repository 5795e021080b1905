/** Absolute paths. */
export interface Places {
  sdk: string;
  project: string;
  /** The folder for the build's intermediate files. */
  work: string;
  toolchain: string;
  out: string;
}

/** What package.json says about the plugin. */
export interface About {
  name: string;
  version: string;
  description: string;
}
