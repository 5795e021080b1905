"""Chooses the component's imports and exports. Each import makes every call's instantiation dearer."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from . import SDK

# Each capability's interfaces, with the names that `toolcell._guest` knows their bindings by.
_ALWAYS = {"wasi:logging/logging@0.1.0-draft": "logging", "toolcell:plugin/types@1.0.0": "plugin_types"}
_INTERFACES = {
    "http": {"wasi:http/types@0.2.12": "http_types", "wasi:http/outgoing-handler@0.2.12": "outgoing_handler"},
    "kv": {
        "wasi:keyvalue/store@0.2.0-draft": "kv_store",
        "wasi:keyvalue/atomics@0.2.0-draft": "kv_atomics",
        "toolcell:host/storage@1.0.0": "host_storage",
    },
    "config": {"wasi:config/store@0.2.0-rc.1": "config_store"},
    "fs": {
        "wasi:filesystem/types@0.2.12": "filesystem_types",
        "wasi:filesystem/preopens@0.2.12": "preopens",
        "toolcell:host/files@1.0.0": "host_files",
    },
    "tools": {"toolcell:host/tools@1.0.0": "host_tools"},
    "output": {"toolcell:host/output@1.0.0": "host_output"},
    "conversation_state": {"toolcell:host/conversation-state@1.0.0": "host_conversation_state"},
}
# The ways to reach the module NAME. Merely mentioning it is not one of them.
_USES = rb"""(?x)
    \btoolcell\.NAME\b
    | \bfrom\s+toolcell\s+import\b (?: [\w, \t] | \\\r?\n )*? \bNAME\b
    | \bfrom\s+toolcell\s+import\s*\( (?: [\w,\s] | \#.*\n )*? \bNAME\b
    | \bfrom\s+toolcell\s+import\s*\* (?s:.*) \bNAME\.\w
    | \btoolcell\s+as\s+(\w+)\b (?s:.*) \b\1\.NAME\b
"""
_MENTIONS = {
    # These patterns match generously, since an import that is not used costs only time.
    "http": rb"\b(http|models)\b(?!://)",
    "kv": rb"\bkv\b",
    "config": rb"\bconfig\b",
    "fs": rb"\b(fs|granted_dirs)\b",
    # These names are common in prose and as variables, so a generous pattern would match most plugins.
    **{name: _USES.replace(b"NAME", name.encode()) for name in ("tools", "output", "conversation_state")},
}
# A plugin that declares no `need.http` must still reach the host with these, to be refused there.
_HTTP_CLIENTS = rb"""(?xm)
    ^[ \t]* (?: from | import (?: [\w., \t]*, )? ) [ \t]+
    (?: requests | httpx2? | urllib3 | urllib\.request | http\.client | urllib[ \t]+import\b.*\brequest ) \b
"""


def capabilities(folders: Iterable[Path]) -> list[str]:
    """The capabilities that any source file names beside `toolcell`, and HTTP if one imports a client."""
    everything = [text for folder in folders for text in _sources(folder)]
    sources = [text for text in everything if b"toolcell" in text]
    if any(re.search(_HTTP_CLIENTS, text) for text in everything):
        sources.append(b"http")
    return [name for name, pattern in _MENTIONS.items() if any(re.search(pattern, text) for text in sources)]


def seems_to_find_tools(folder: Path) -> bool:
    """A guess, since the exports are chosen before the plugin's code runs and can declare a finder."""
    return any(re.search(_USES.replace(b"NAME", b"discovery"), text) for text in _sources(folder))


def _sources(folder: Path) -> Iterator[bytes]:
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = [
            name for name in folders if name.isidentifier() and not Path(parent, name, "pyvenv.cfg").exists()
        ]
        paths = (Path(parent, name) for name in files if name.endswith(".py"))
        yield from (path.read_bytes() for path in paths if path.is_file())


def write(folder: Path, used: list[str], exports_finder: bool) -> list[str]:
    """Writes the WIT, and gives componentize-py's options for it."""
    wit = SDK.parent.parent / "wit"
    copy(wit / "deps", folder / "deps", "*.wit")
    copy(SDK / "wit", folder / "deps", "*.wit")
    copy(wit / "host", folder / "deps" / "host", "*.wit")
    shutil.copyfile(wit / "plugin.wit", folder / "deps" / "plugin.wit")
    names = _ALWAYS | {key: name for each in used for key, name in _INTERFACES[each].items()}
    imports = "".join(f"    import {interface};\n" for interface in names)
    exports = "    export toolcell:plugin/provider@1.0.0;\n"
    if exports_finder:
        copy(wit / "discovery", folder / "deps" / "discovery", "*.wit")
        exports += "    export toolcell:discovery/finder@1.0.0;\n"
    world = f"world guest {{\n{imports}{exports}}}\n"
    (folder / "guest.wit").write_text(f"package toolcell:python;\n\n{world}", "utf-8")
    renames = [f"--import-interface-name={interface}={name}" for interface, name in names.items()]
    return [f"--wit-path={folder}", "--world=guest", *renames]


def copy(source: Path, target: Path, pattern: str) -> None:
    """Unlike `copytree`, this leaves a copy of a read-only folder writable."""
    for path in source.rglob(pattern):
        copied = target / path.relative_to(source)
        copied.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copied)
