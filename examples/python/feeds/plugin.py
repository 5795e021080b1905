"""Follows RSS and Atom feeds, and remembers which entries it has already given."""

import hashlib
import io
import logging
from dataclasses import dataclass
from datetime import date
from typing import Annotated

import feedparser
from toolcell import Error, Field, http, kv, need, tool

need.http("*", "Fetches the feeds", methods=["GET"])
need.key_value("Remembers which entries were read", optional=True)


@dataclass
class Entry:
    title: str
    link: str
    published: date | None


@dataclass
class Feed:
    title: str
    entries: list[Entry]


@tool(examples=[{"url": "https://blog.example.com/feed.xml", "unread": True}])
def read(url: str, unread: bool = False, limit: Annotated[int, Field(minimum=1, maximum=50)] = 10) -> Feed:
    """Lists the entries of an RSS or Atom feed. Use it to see what a blog or a project has published.

    Args:
        url: The address of the feed itself, not of the site's home page.
        unread: Give only entries that no earlier call with `unread` gave.
        limit: The most entries to give.
    """
    response = http.get(url, headers={"user-agent": "toolcell-feeds"}, timeout=15).raise_for_status()
    parsed = feedparser.parse(io.BytesIO(response.bytes()), sanitize_html=False)
    if not parsed.get("version"):
        raise Error("That is not an RSS or Atom feed. Look for a link to one on the site.")
    logging.info("The feed has %d entries", len(parsed.entries))

    entries = []
    for item in parsed.entries:
        when = item.get("published_parsed") or item.get("updated_parsed")
        entries.append(Entry(item.get("title", ""), item.get("link", ""), date(*when[:3]) if when else None))
    return Feed(parsed.feed.get("title", ""), take_unread(url, entries, limit) if unread else entries[:limit])


def take_unread(url: str, entries: list[Entry], limit: int) -> list[Entry]:
    key = hashlib.sha256(url.encode()).hexdigest()[:16]
    seen = set(kv.get_json(key) or [])
    fresh = [entry for entry in entries if (entry.link or entry.title) not in seen][:limit]
    seen.update(entry.link or entry.title for entry in fresh)
    # What has left the feed is forgotten, so that the list does not grow for ever.
    kv.set_json(key, sorted(seen & {entry.link or entry.title for entry in entries}))
    return fresh
