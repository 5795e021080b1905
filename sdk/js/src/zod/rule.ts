/** What the build hands over for each zod schema. zod is the plugin's dependency, so the SDK imports none of it. */

/** The keyword of a placeholder in a JSON schema. Its value is the index of a `Rule`. */
export const PLACEHOLDER = "x-toolcell-zod";

export type Json = Record<string, unknown>;

/** The part of `zod/v4/core`'s interface for libraries that the SDK reads. */
export interface ZodSchema {
  _zod: {
    optin?: string;
    def: {
      type: string;
      check?: string;
      coerce?: boolean;
      format?: string;
      pattern?: RegExp;
      checks?: ZodSchema[];
      in?: ZodSchema;
      out?: ZodSchema;
    };
  };
}

export interface Visit {
  zodSchema: ZodSchema;
  jsonSchema: Json;
  path: (string | number)[];
}

export interface Issue {
  path: PropertyKey[];
  message: string;
}

export interface Rule {
  schema: ZodSchema;
  /** Whether the type is `z.input`, so that the tool expects the value as it came. */
  keepsInput: boolean;
  toJSONSchema(schema: ZodSchema, options: { io: "input"; unrepresentable: "any"; override(visit: Visit): void }): Json;
  safeParseAsync(schema: ZodSchema, value: unknown): Promise<{ data?: unknown; error?: { issues: Issue[] } }>;
}

export function isObject(value: unknown): value is Json {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function ruleAt(template: unknown, rules: Rule[]): Rule | undefined {
  return isObject(template) ? rules[template[PLACEHOLDER] as number] : undefined;
}
