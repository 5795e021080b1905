import { toBytes } from "../bytes.ts";

export type WitContent =
  | { tag: "text"; val: string }
  | { tag: "image" | "document"; val: { mediaType: string; data: Uint8Array; title?: string; extensions: [] } }
  | { tag: "search-result"; val: { source: string; title: string; passages: string[]; extensions: [] } };

/** One part of a result. */
export class Content {
  private readonly wit: WitContent;

  private constructor(wit: WitContent) {
    this.wit = wit;
  }

  // Each string goes through `String`, since the bindings trap on any other value that `any` lets by.

  /** Plain text. */
  static text(text: string): Content {
    return new Content({ tag: "text", val: String(text) });
  }

  /** A JPEG, PNG, GIF or WebP image. */
  static image(mediaType: string, data: Uint8Array): Content {
    return new Content({ tag: "image", val: { mediaType: String(mediaType), data: checked(data), extensions: [] } });
  }

  /** A PDF, or UTF-8 text under a `text/*` type. The title is a file name or a caption. */
  static document(mediaType: string, data: Uint8Array | string, title?: string): Content {
    const media = { mediaType: String(mediaType), data: checked(toBytes(data)) };
    return new Content({
      tag: "document",
      val: { ...media, title: title ? String(title) : undefined, extensions: [] },
    });
  }

  /** Passages that a model can cite. The source is a URL or another stable name. */
  static searchResult(source: string, title: string, passages: readonly string[]): Content {
    const names = { source: String(source), title: String(title) };
    return new Content({ tag: "search-result", val: { ...names, passages: passages.map(String), extensions: [] } });
  }
}

function checked(data: Uint8Array): Uint8Array {
  if (data instanceof Uint8Array) return data;
  throw new TypeError("The data of an image or a document must be a Uint8Array.");
}
