"""Reads pyproject.toml."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from . import BuildError


@dataclass(frozen=True)
class Project:
    about: dict[str, str]
    dependencies: list[str]


def read(folder: Path) -> Project:
    for name in ("pyproject.toml", "plugin.py"):
        if not (folder / name).is_file():
            raise BuildError(f"There is no {name} here. `toolcell new NAME --lang python` makes one.")
    try:
        table = tomllib.loads((folder / "pyproject.toml").read_text("utf-8-sig")).get("project")
    except UnicodeDecodeError:
        raise BuildError("pyproject.toml is not UTF-8. Save it in that encoding.") from None
    except tomllib.TOMLDecodeError as error:
        raise BuildError(f"pyproject.toml is not valid TOML: {error}") from None
    table = {"description": "", "dependencies": []} | (table if isinstance(table, dict) else {})
    about = {}
    for key, example in (("name", "words"), ("version", "0.1.0"), ("description", "Counts words")):
        if not isinstance(value := table.get(key), str):
            raise BuildError(f'pyproject.toml needs a line like `{key} = "{example}"` under [project].')
        about[key] = value
    dependencies = table["dependencies"]
    if not isinstance(dependencies, list) or not all(isinstance(each, str) for each in dependencies):
        raise BuildError('In pyproject.toml, `dependencies` is a list such as `["packaging>=24"]`.')
    return Project(about, dependencies)
