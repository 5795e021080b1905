"""Turns a docstring into descriptions."""

import inspect
import re

_SECTIONS = ("Args:", "Arguments:", "Parameters:", "Attributes:")
_ENTRY = re.compile(r"(\w+)\s*(?:\(.*?\))?:(?:\s+(.*))?")
_LIST_ITEM = re.compile(r"([-*+]|\d{1,2}[.)]) ")


def parse(doc: str | None) -> tuple[str, dict[str, str]]:
    """The description, and that of each name under `Args:` or `Attributes:`."""
    prose: list[str] = []
    entries: dict[str, list[str]] = {}
    entry: list[str] = []
    in_section, entry_indent = False, 0
    for line in inspect.cleandoc(doc or "").splitlines():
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
