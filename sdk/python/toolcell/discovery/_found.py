"""What `discover` is given, and what it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

from .._content import expect
from ._json import RawJson


def _expect_each(holder: object, name: str, *kinds: type) -> None:
    items = getattr(holder, name)
    if not isinstance(items, list | tuple) or not all(isinstance(item, kinds) for item in items):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise TypeError(f"{type(holder).__name__}.{name} is a list of {wanted}")


@dataclass(frozen=True)
class Request:
    """What the host gives a plugin to find its tools with.

    Attributes:
        files: The content of the file that each `need.file_setting` names, by the setting's name.
            A setting that is a URL, or is not set, has no entry.
    """

    files: Mapping[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class FoundTool:
    """One tool that was found. If a schema or the binding is not JSON, it is skipped with that reason.

    Attributes:
        name: Any text. The host makes a valid name from it, and a `Call` has the original.
        description: What it does, for the model.
        input_schema: A JSON Schema for an object. The default takes any.
        output_schema: If present, every successful call returns a `Structured` that satisfies it.
        binding: Any JSON value, with all that a call needs to know of the tool. It is kept in the
            lock file, so it holds no secret.
        read_only: It changes nothing.
        idempotent: Repeating it with the same input changes nothing more.
        destructive: It does what a person should confirm first.
    """

    name: str
    description: str
    _: KW_ONLY
    input_schema: Mapping[str, object] | RawJson = field(default_factory=lambda: {"type": "object"})
    output_schema: Mapping[str, object] | RawJson | None = None
    binding: object = None
    read_only: bool = False
    idempotent: bool = False
    destructive: bool = False

    def __post_init__(self) -> None:
        expect(self, name=str, description=str)


@dataclass(frozen=True)
class HttpNeed:
    """Proposes requests to an origin. `methods` and `paths`, such as `["/items/{id}"]`, narrow it."""

    origin: str
    reason: str
    _: KW_ONLY
    methods: Sequence[str] = ()
    paths: Sequence[str] = ()
    optional: bool = False

    def __post_init__(self) -> None:
        expect(self, origin=str, reason=str)
        _expect_each(self, "methods", str)
        _expect_each(self, "paths", str)


@dataclass(frozen=True)
class SecretNeed:
    """Proposes a credential for an origin: in a `header`, after a `prefix` such as `"Bearer "`, or in
    a `query` parameter.
    """

    origin: str
    reason: str
    _: KW_ONLY
    header: str = ""
    prefix: str = ""
    query: str = ""
    optional: bool = False

    def __post_init__(self) -> None:
        expect(self, origin=str, reason=str, header=str, prefix=str, query=str)
        if (self.header and self.query) or (self.prefix and not self.header):
            raise ValueError("a SecretNeed takes `header`, with or without `prefix`, or else `query`")


@dataclass(frozen=True)
class Found:
    """What a plugin found.

    Attributes:
        tools: They are served beside the plugin's other tools.
        skipped: The name of each thing that could not be made a tool, and why.
        needs: What finding and calling these tools takes. `toolcell add` proposes them in place of the
            requests and secrets that the plugin declares, which still bound what it gets.
        name: A name for the plugin that `toolcell add` proposes.
        version: The version of what was found.
        description: What was found, for the operator.
    """

    tools: Sequence[FoundTool] = ()
    _: KW_ONLY
    skipped: Sequence[tuple[str, str]] = ()
    needs: Sequence[HttpNeed | SecretNeed] = ()
    name: str = ""
    version: str = ""
    description: str = ""

    def __post_init__(self) -> None:
        expect(self, name=str, version=str, description=str)
        _expect_each(self, "tools", FoundTool)
        _expect_each(self, "skipped", tuple)
        _expect_each(self, "needs", HttpNeed, SecretNeed)
