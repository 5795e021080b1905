interface WitNeed {
  capability: { tag: string; val?: unknown };
  reason: string;
  optional: boolean;
  extensions: { name: string; value: string }[];
}

/** Where a secret goes: in a header, after a prefix such as `"Bearer "`, or in a query parameter. */
type Placement = { header: string; prefix?: string; query?: never } | { query: string; header?: never; prefix?: never };

/** Access that a plugin asks for, in `export const needs`. The operator reads each reason, and decides. */
export class Need {
  private readonly wit: WitNeed;

  private constructor(tag: string, val: unknown, reason: string) {
    this.wit = { capability: { tag, val }, reason, optional: false, extensions: [] };
  }

  /** To read the directory that the plugin sees at `path`, such as `/data`. */
  static readDir(path: string, reason: string): Need {
    return new Need("directory", { path, write: false }, reason);
  }

  /** To read and write the directory that the plugin sees at `path`. */
  static writeDir(path: string, reason: string): Need {
    return new Need("directory", { path, write: true }, reason);
  }

  /** To read whichever directories are granted. `fs.grantedDirs` lists them. */
  static readDirs(reason: string): Need {
    return new Need("directory", { write: false }, reason);
  }

  /** To read and write whichever directories are granted. */
  static writeDirs(reason: string): Need {
    return new Need("directory", { write: true }, reason);
  }

  /** An environment variable, for `env.get`. */
  static env(name: string, reason: string): Need {
    return new Need("env", name, reason);
  }

  /** One of the operator's settings, for `config.get`. */
  static config(name: string, reason: string): Need {
    return new Need("config", name, reason);
  }

  /** A setting that is a URL or names a file. A `Finder` is given the file's content. */
  static fileSetting(name: string, reason: string): Need {
    return new Need("other", { name: "file-setting", value: JSON.stringify(name) }, reason);
  }

  /**
   * To `fetch` from an origin such as `https://api.example.com`, `https://*.example.com` or `*`.
   * `only` narrows that to some methods, or to path patterns such as `/v1/*`.
   */
  static http(origin: string, reason: string, only: { methods?: string[]; paths?: string[] } = {}): Need {
    return new Need("http", { origin, methods: only.methods ?? [], paths: only.paths ?? [] }, reason);
  }

  /**
   * A credential that the host adds to requests for this origin. The plugin never holds it.
   * Among the needs that a `Finder` proposes, `placement` says where it goes.
   */
  static secret(origin: string, reason: string, placement?: Placement): Need {
    const need = new Need("secret", origin, reason);
    if (placement) need.wit.extensions.push({ name: "placement", value: JSON.stringify(placement) });
    return need;
  }

  /** Storage, for `kv`. */
  static keyValue(reason: string): Need {
    return new Need("key-value", undefined, reason);
  }

  /** The conversation, in `Context.transcript`. */
  static transcript(reason: string): Need {
    return new Need("transcript", undefined, reason);
  }

  /** The operator's model upstreams, for `models`. */
  static models(reason: string): Need {
    return new Need("models", undefined, reason);
  }

  /** To call the host's other tools, by name or by a pattern such as `notes_*`, with `tools`. */
  static calls(patterns: string | readonly string[], reason: string): Need {
    return new Need("other", { name: "calls", value: JSON.stringify([patterns].flat()) }, reason);
  }

  /** Says that the plugin is of use without it. */
  optional(): this {
    this.wit.optional = true;
    return this;
  }
}
