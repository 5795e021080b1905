"""What the author's modules declare while they load."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._errors import DefinitionError


@dataclass(frozen=True)
class Declaration:
    """A function and the options of its `@tool`."""

    function: Callable[..., object]
    name: str
    read_only: bool
    idempotent: bool
    destructive: bool
    exclusive: bool
    runs_programs: bool
    examples: Sequence[Mapping[str, object]]
    answers: Sequence[str]
    check: Callable[[Any], object] | None


@dataclass(frozen=True)
class Need:
    kind: str
    target: str | None
    reason: str
    optional: bool
    methods: list[str]
    paths: list[str]


tools: list[Declaration] = []
needs: list[Need] = []
# It holds one class at most.
finders: list[type[Any]] = []


def add_need(
    kind: str,
    target: str | None,
    reason: str,
    optional: bool,
    methods: Sequence[str] = (),
    paths: Sequence[str] = (),
) -> None:
    if isinstance(methods, str) or isinstance(paths, str):
        raise DefinitionError('`need.http` takes lists, such as `methods=["GET"]` and `paths=["/v1/*"]`.')
    may_lack_target = kind not in ("env", "config", "file_setting", "http", "secret")
    for text in ("" if target is None and may_lack_target else target, reason, *methods, *paths):
        if not isinstance(text, str):
            raise DefinitionError(f"`need.{kind}` takes text, not {text!r}. Pass a str.")
    needs.append(Need(kind, target, reason, bool(optional), list(methods), list(paths)))
