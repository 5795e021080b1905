"""Ordinary work, with every kind of outside input. The Rust and TypeScript plugins beside it do the same."""

import csv
import os
import random
import time
import uuid
from pathlib import Path

from toolcell import http, kv, need, tool

need.http("http://127.0.0.1:*", "Fetches pages")
need.write_dir("/data", "Reads notes")
need.key_value("Counts reports")


@tool
def report(url: str) -> str:
    """Reports the time, a random number, two pages, a folder, a file and a count.

    Args:
        url: The page to fetch.
    """
    began, file = time.monotonic(), Path("/data/note.txt")
    pages = http.get(url).text() + http.get(url + "?again").text()
    names, note, changed = os.listdir("/data"), file.read_text(), file.stat().st_mtime_ns
    file.write_text(note + "!")
    chance = f"{time.time()} {time.monotonic() - began} {random.random()} {uuid.uuid4()}"
    return f"{chance} {names} {changed} {note} count={kv.increment('reports')} {pages}"


@tool(read_only=True)
def total() -> int:
    """Adds up the third column of `/data/rows.csv`."""
    with Path("/data/rows.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    return sum(int(row["amount"]) for row in sorted(rows, key=lambda row: row["name"]))
