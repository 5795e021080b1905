import { XMLParser } from "fast-xml-parser";
import { Need, ToolError, errorForStatus, kv, type Integer } from "toolcell";

export const needs = [
  Need.http("*", "A feed can be on any site", { methods: ["GET"] }),
  Need.keyValue("Remembers which entries were read").optional(),
];

interface Entry {
  title: string;
  link: string;
  /** When it was published, in UTC. */
  date?: string;
}

/**
 * Lists the newest entries of an RSS or Atom feed. Use it to catch up on a blog, a news site or a
 * project's releases. It does not read ordinary web pages.
 *
 * @example {"url": "https://blog.example.com/feed.xml", "limit": 5}
 */
export async function read(
  /** The address of the feed. */
  url: string,
  /** The most entries to return. @minimum 1 @maximum 50 */
  limit: Integer = 10,
  /** Skip the entries that earlier calls with `unread` returned. */
  unread = false,
): Promise<{ entries: Entry[] }> {
  const response = errorForStatus(await fetch(url));
  const all = parse(await response.text());
  all.sort((a, b) => (b.date ?? "").localeCompare(a.date ?? ""));
  if (!unread) return { entries: all.slice(0, limit) };

  const id = (entry: Entry): string => entry.link || entry.title;
  const seen = new Set(kv.getJson<string[]>(url));
  const entries = all.filter((entry) => !seen.has(id(entry))).slice(0, limit);
  // Entries that have left the feed are forgotten, so the list stays small.
  kv.setJson(url, all.filter((entry) => seen.has(id(entry)) || entries.includes(entry)).map(id));
  return { entries };
}

type Element = Record<string, Element[] | undefined> & { "#text"?: string; "@_href"?: string; "@_rel"?: string };

const parser = new XMLParser({
  ignoreAttributes: false,
  parseTagValue: false,
  htmlEntities: true,
  alwaysCreateTextNode: true,
  isArray: (_name, _path, _isLeaf, isAttribute) => !isAttribute,
});

function parse(xml: string): Entry[] {
  const root: Element = parser.parse(xml);
  const feed = root.rss?.[0].channel?.[0] ?? root.feed?.[0];
  if (!feed) throw ToolError.invalidInput("That is not an RSS or Atom feed. Give the address of the feed itself.");

  return (feed.item ?? feed.entry ?? []).map((item) => {
    const text = (name: string): string => item[name]?.[0]["#text"] ?? "";
    const link = item.link?.find((link) => (link["@_rel"] ?? "alternate") === "alternate");
    const time = Date.parse(text("pubDate") || text("published") || text("updated"));
    return {
      title: text("title"),
      link: link?.["@_href"] ?? link?.["#text"] ?? "",
      date: Number.isNaN(time) ? undefined : new Date(time).toISOString(),
    };
  });
}
