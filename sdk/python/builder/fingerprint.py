"""Tells whether anything that goes into a component has changed since it was built."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from . import SDK, WORK

_STAMP = WORK / "built.txt"


def of_inputs(output: Path, installed: list[Path]) -> str:
    """Top-level code may read any file of the project, so all count but cases and generated files."""
    digest = hashlib.sha256()
    sources = [*_files(Path()), *_files(SDK / "toolcell"), *_files(SDK / "builder"), *_files(SDK / "wit")]
    for path in [*sources, *_files(SDK.parent.parent / "wit")]:
        is_case = path.parent == Path("tests") and path.suffix == ".toml"
        if not is_case and path.resolve() != output.resolve():
            digest.update(os.fsencode(path) + _digest(path).encode())
    # Each installation writes its stamp anew.
    digest.update(repr([path.stat().st_mtime_ns for path in installed]).encode())
    return digest.hexdigest()


def of_folders(folders: list[Path], settings: list[str]) -> str:
    """Changes with any setting or file, and not with the place of a folder."""
    files = [(str(path.relative_to(root)), _digest(path)) for root in folders for path in _files(root)]
    return hashlib.sha256(repr((files, settings)).encode()).hexdigest()


def is_current(output: Path, inputs: str) -> bool:
    return output.is_file() and _STAMP.is_file() and _STAMP.read_text() == f"{inputs} {_digest(output)}"


def record(output: Path, inputs: str) -> None:
    _STAMP.write_text(f"{inputs} {_digest(output)}")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _files(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith((".toolcell", ".git"))
            and name not in ("__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache")
            and not Path(parent, name, "pyvenv.cfg").exists()
        )
        paths = (Path(parent, name) for name in sorted(files))
        yield from (path for path in paths if path.is_file() and os.access(path, os.R_OK))
