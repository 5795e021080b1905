/** A `number` that is `integer` in a schema. Any `number` can be assigned to it. */
export type Integer = number & { readonly __toolcellInteger?: never };
