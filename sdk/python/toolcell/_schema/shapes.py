"""A shape knows one type's schema, and converts its values from and to JSON."""

import base64
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from enum import Enum
from typing import Any, Literal

Schema = dict[str, Any]
Purpose = Literal["input", "output", "parameters"]

JSON_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}


class Mismatch(Exception):
    """A value that does not fit its shape."""

    def __init__(self, problem: str) -> None:
        self.problem = problem
        self.path = ""

    def __str__(self) -> str:
        return f"`{self.path.removeprefix('.')}` {self.problem}" if self.path else f"it {self.problem}"


def within(step: str | int, convert: Callable[[Any], Any], value: object) -> Any:
    """Converts a part of a value, and has a mismatch say which."""
    try:
        return convert(value)
    except Mismatch as error:
        error.path = (f"[{step}]" if isinstance(step, int) else f".{step}") + error.path
        raise


@dataclass
class Scope:
    """The state of writing one schema."""

    purpose: Purpose
    open: set[object] = field(default_factory=set)
    recursive: dict[object, str] = field(default_factory=dict)
    definitions: dict[str, Schema] = field(default_factory=dict)


class Shape:
    """Any JSON value, unchanged. Its subclasses are narrower."""

    def schema(self, scope: Scope) -> Schema:
        return {}

    def load(self, value: Any) -> Any:
        return value

    def dump(self, value: Any) -> Any:
        return self.load(value)

    def without_null(self) -> "Shape | None":
        """If this is `T | None`, the shape of `T`."""
        return None

    def unknown_keys(self, value: Any) -> set[str]:
        """The keys of a value that loading it would ignore."""
        return set()


def root_schema(shape: Shape, purpose: Purpose) -> Schema:
    scope = Scope(purpose)
    schema = shape.schema(scope)
    # Model APIs refuse a `$ref` at the root.
    if "$ref" in schema:
        schema = scope.definitions[schema.pop("$ref").removeprefix("#/$defs/")] | schema
    # A misspelt limit that is ignored would not hold.
    if purpose == "parameters":
        schema["additionalProperties"] = False
    return schema | {"$defs": scope.definitions} if scope.definitions else schema


class Scalar(Shape):
    def __init__(self, kind: type) -> None:
        self.kind = kind

    def schema(self, scope: Scope) -> Schema:
        return {"type": JSON_TYPES[self.kind]}

    def load(self, value: Any) -> Any:
        if type(value) is self.kind and self.kind is not float:
            return value
        loaded = self.dump(value)
        if loaded != value:
            raise Mismatch("is an integer that a float cannot hold exactly. Add `.0` to have it rounded")
        # Parsing has already rounded a float this large.
        if self.kind is int and isinstance(value, float) and abs(value) >= 2**53:
            raise Mismatch("must be written as an integer, with no point or exponent")
        return loaded

    def dump(self, value: Any) -> Any:
        kind = self.kind
        if kind is float:
            if isinstance(value, int | float) and not isinstance(value, bool):
                try:
                    if math.isfinite(value):
                        return float(value)
                except OverflowError:
                    pass
                raise Mismatch("must be a finite number")
        elif type(value) is kind or (isinstance(value, kind) and not isinstance(value, bool)):
            return value
        elif kind is int and isinstance(value, float) and value.is_integer():
            # To JSON Schema, 2.0 is an integer.
            return int(value)
        raise Mismatch(f"must be of type {JSON_TYPES[kind]}")


class Bytes(Shape):
    def schema(self, scope: Scope) -> Schema:
        return {"type": "string", "contentEncoding": "base64"}

    def load(self, value: Any) -> bytes:
        try:
            return base64.b64decode("".join(str.split(value)), validate=True)
        except (TypeError, ValueError):
            raise Mismatch("must be base64") from None

    def dump(self, value: Any) -> str:
        if not isinstance(value, bytes | bytearray):
            raise Mismatch("must be bytes")
        return base64.b64encode(value).decode()


class Moment(Shape):
    def __init__(self, kind: type[date]) -> None:
        self.kind = kind

    def schema(self, scope: Scope) -> Schema:
        return {"type": "string", "format": "date-time" if self.kind is datetime else "date"}

    def load(self, value: Any) -> date:
        try:
            return self.kind.fromisoformat(value)
        except (TypeError, ValueError):
            example = "2030-01-31T09:00:00Z" if self.kind is datetime else "2030-01-31"
            raise Mismatch(f"must be like {example}") from None

    def dump(self, value: Any) -> str:
        if not isinstance(value, self.kind) or isinstance(value, datetime) != (self.kind is datetime):
            raise Mismatch(f"must be a {self.kind.__name__}")
        return value.isoformat()


class Choice(Shape):
    """A `Literal` or an `Enum`."""

    def __init__(self, options: Sequence[object]) -> None:
        self.options = [(_plain(option), option) for option in options]

    def schema(self, scope: Scope) -> Schema:
        values = [value for value, _ in self.options]
        kinds = {JSON_TYPES[type(value)] for value in values}
        return ({"type": kinds.pop()} if len(kinds) == 1 else {}) | {"enum": values}

    def load(self, value: Any) -> Any:
        for plain, option in self.options:
            # In Python, True == 1.
            if plain == value and isinstance(plain, bool) == isinstance(value, bool):
                return option
        raise Mismatch(f"must be one of {', '.join(repr(plain) for plain, _ in self.options)}")

    def dump(self, value: Any) -> Any:
        return _plain(self.load(_plain(value)))


def _plain(option: object) -> Any:
    return option.value if isinstance(option, Enum) else option


class Array(Shape):
    def __init__(self, kind: type, item: Shape) -> None:
        self.kind, self.item = kind, item

    def schema(self, scope: Scope) -> Schema:
        return {"type": "array", "items": self.item.schema(scope)}

    def load(self, value: Any) -> Any:
        if not isinstance(value, list):
            raise Mismatch("must be an array")
        return self.kind([within(index, self.item.load, item) for index, item in enumerate(value)])

    def dump(self, value: Any) -> list[Any]:
        if isinstance(value, str | bytes) or not isinstance(value, Sequence | set | frozenset):
            raise Mismatch("must be a list")
        items = [within(index, self.item.dump, item) for index, item in enumerate(value)]
        if isinstance(value, set | frozenset):
            # A set's order would differ from build to build.
            items.sort(key=lambda item: (0, item) if isinstance(item, int | float) else (1, str(item)))
        return items


class Tuple(Shape):
    def __init__(self, items: list[Shape]) -> None:
        self.items = items

    def schema(self, scope: Scope) -> Schema:
        items = [item.schema(scope) for item in self.items]
        # More model APIs know `items` than `prefixItems`.
        keywords = {"items": items[0]} if items.count(items[0]) == len(items) else {"prefixItems": items}
        return {"type": "array", **keywords, "minItems": len(items), "maxItems": len(items)}

    def load(self, value: Any) -> tuple[Any, ...]:
        return tuple(within(index, item.load, value[index]) for index, item in self._places(value))

    def dump(self, value: Any) -> list[Any]:
        return [within(index, item.dump, value[index]) for index, item in self._places(value)]

    def _places(self, value: object) -> "enumerate[Shape]":
        if not isinstance(value, list | tuple) or len(value) != len(self.items):
            raise Mismatch(f"must be an array of {len(self.items)} items")
        return enumerate(self.items)


class Map(Shape):
    def __init__(self, key: Shape, item: Shape) -> None:
        self.key, self.item = key, item

    def schema(self, scope: Scope) -> Schema:
        schema = {"type": "object", "additionalProperties": self.item.schema(scope) or True}
        key = self.key.schema(scope)
        return schema if key == {"type": "string"} else schema | {"propertyNames": key}

    def load(self, value: Any) -> dict[Any, Any]:
        return self._convert(value, self.key.load, self.item.load)

    def dump(self, value: Any) -> dict[Any, Any]:
        return self._convert(value, self.key.dump, self.item.dump)

    def _convert(
        self, value: object, key: Callable[[Any], Any], item: Callable[[Any], Any]
    ) -> dict[Any, Any]:
        if not isinstance(value, Mapping):
            raise Mismatch("must be an object")
        return {within(name, key, name): within(name, item, part) for name, part in value.items()}
