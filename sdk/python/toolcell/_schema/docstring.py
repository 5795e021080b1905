"""Turns a docstring into descriptions."""

import inspect
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

_SECTIONS = ("Args:", "Arguments:", "Parameters:", "Attributes:")
_ENTRY = re.compile(r"(\w+)\s*(?:\(.*?\))?:(?:\s+(.*))?")
_SPHINX_FIELD = re.compile(r":(\w+)(?:\s+(?:[^:]*\s)?([\w.]+))?:(?:\s+(.*))?")
_SPHINX_ENTRIES = ("param", "parameter", "arg", "argument", "ivar", "var")
_NUMPY_ENTRY = re.compile(r"(\w+(?:,\s*\w+)*)\s*(?::.*)?")
_LIST_ITEM = re.compile(r"([-*+]|\d{1,2}[.)]) ")


def parse(doc: str | None) -> tuple[str, dict[str, str]]:
    """The description, and that of each name that it documents, in Google's, NumPy's or Sphinx's style."""
    prose: list[str] = []
    entries: dict[str, list[str]] = {}
    entry: list[str] = []
    in_section, entry_indent = False, 0
    for line in _from_sphinx(_from_numpy(inspect.cleandoc(doc or "").splitlines())):
        words = line.strip()
        indent = len(line) - len(line.lstrip())
        match = _ENTRY.fullmatch(words)
        if line.rstrip() in _SECTIONS:
            in_section, entry_indent = True, 0
        elif not in_section or (words and not indent):
            in_section = False
            prose.append(line)
        elif match and (not entry_indent or indent <= entry_indent):
            entry_indent = indent
            entry = entries[match[1]] = [match[2] or ""]
        else:
            entry.append(words)
    return _unwrap(prose), {name: _unwrap(lines) for name, lines in entries.items()}


def _from_numpy(lines: list[str]) -> Iterator[str]:
    """Rewrites underlined sections in Google's style."""
    titles = {at for at, (a, b) in enumerate(pairwise(lines)) if a[:1].isalpha() and set(b.strip()) == {"-"}}
    in_section = False
    names: list[str] = []
    about: list[str] = []
    for at, line in enumerate([*lines, "."]):
        if names and not line[:1].strip():
            about.append(line.strip())
            continue
        for name in names:
            yield f"    {name.strip()}:"
            yield from (f"        {words}" for words in about)
        names, about = [], []
        if at in titles:
            in_section = f"{line.rstrip()}:" in _SECTIONS
            yield f"{line.rstrip()}:"
        elif in_section and (match := _NUMPY_ENTRY.fullmatch(line)):
            names = match[1].split(",")
        elif at - 1 not in titles and at < len(lines):
            yield line


def _from_sphinx(lines: Iterable[str]) -> Iterator[str]:
    """Rewrites fields such as `:param name:` in Google's style, and drops those that only give a type."""
    for line in lines:
        match = _SPHINX_FIELD.fullmatch(line.rstrip())
        if not match:
            yield line
        elif match[1] in _SPHINX_ENTRIES and match[2]:
            yield from ("Args:", f" {match[2]}: {match[3] or ''}")
        elif match[1] not in ("type", "vartype", "rtype"):
            yield line.removeprefix(":").replace(match[1], match[1].capitalize(), 1)


def _unwrap(lines: list[str]) -> str:
    """Joins hard-wrapped lines, which cost tokens. Paragraphs, lists, tables and code keep theirs."""
    kept: list[str] = []
    in_fence = continuable = False
    for line in map(str.rstrip, lines):
        words = line.lstrip()
        is_fence = words.startswith(("```", "~~~"))
        stands_alone = in_fence or is_fence or not words or words.startswith(("#", "|", ">"))
        is_item = _LIST_ITEM.match(words)
        if continuable and not stands_alone and not is_item:
            kept[-1] += " " + words
            continue
        kept.append(line)
        continuable = not stands_alone and not (line.startswith("    ") and not is_item)
        in_fence ^= is_fence
    return "\n".join(kept).strip()
