"""Shapes with named members: a tool's arguments, dataclasses and TypedDicts."""

from dataclasses import dataclass
from typing import Any

from .._errors import DefinitionError
from .shapes import Mismatch, Schema, Scope, Shape, within


@dataclass(slots=True)
class Member:
    name: str
    shape: Shape
    description: str
    required: bool
    default: object = None
    """The default is only shown in the schema. Python itself fills it in."""
    none_if_absent: bool = False
    computed: bool = False
    """A dataclass's field that its constructor does not take."""

    @classmethod
    def without_default(cls, name: str, shape: Shape, description: str) -> "Member":
        optional = shape.without_null() is not None
        return cls(name, shape, description, required=not optional, none_if_absent=optional)

    @classmethod
    def with_default(cls, name: str, shape: Shape, description: str, default: object) -> "Member":
        return cls(name, shape, description, required=False, default=default)

    def schema(self, scope: Scope) -> Schema:
        shape = self.shape
        # The host reads null for an optional property as absent, so "or null" would only cost tokens.
        if scope.purpose == "input" and not self.required and self.default is None:
            shape = shape.without_null() or shape
        schema = shape.schema(scope)
        if self.description:
            schema["description"] = self.description
        if self.default is not None and scope.purpose != "output":
            try:
                schema["default"] = shape.dump(self.default)
            except Mismatch as error:
                raise DefinitionError(f"the default of `{self.name}` is wrong: {error}. Change it.") from None
        return schema


class Record(Shape):
    """Loads as an instance of `kind`, or as a dict if there is none."""

    def __init__(self, kind: type | None, members: list[Member]) -> None:
        self.kind, self.members = kind, members
        self.inputs = [member for member in members if not member.computed]

    def schema(self, scope: Scope) -> Schema:
        is_output = scope.purpose == "output"
        members = self.members if is_output else self.inputs
        schema: Schema = {"type": "object", "properties": {each.name: each.schema(scope) for each in members}}
        required = [each.name for each in members if each.required or (is_output and self.kind)]
        return schema | {"required": required} if required else schema

    def load(self, value: Any) -> Any:
        if type(value) is not dict:
            raise Mismatch("must be an object")
        loaded = {}
        for member in self.inputs:
            name = member.name
            if name in value:
                try:
                    loaded[name] = member.shape.load(value[name])
                except Mismatch as error:
                    # Like the host, read null as absent where it is no value of the type.
                    if member.required or value[name] is not None:
                        error.path = f".{name}{error.path}"
                        raise
            elif member.required:
                raise Mismatch(f"lacks `{name}`")
            elif member.none_if_absent:
                loaded[name] = None
        if self.kind is None:
            return loaded
        try:
            return self.kind(**loaded)
        except ValueError as error:
            raise Mismatch(f"is not valid: {str(error).rstrip('.')}") from None

    def dump(self, value: Any) -> dict[str, Any]:
        if not isinstance(value, self.kind or dict):
            raise Mismatch(f"must be a {(self.kind or dict).__name__}")
        fields: Any = {each.name: getattr(value, each.name) for each in self.members} if self.kind else value
        dumped = {}
        for member in self.members:
            if member.name in fields:
                dumped[member.name] = within(member.name, member.shape.dump, fields[member.name])
            elif member.required:
                raise Mismatch(f"lacks `{member.name}`")
        return dumped

    def unknown_keys(self, value: Any) -> set[str]:
        return value.keys() - {each.name for each in self.members} if isinstance(value, dict) else set()


class Named(Shape):
    """A type that may contain itself. It is written inline unless it does."""

    def __init__(self, name: str, description: str) -> None:
        self.name, self.description = name, description
        self.inner = Shape()

    def schema(self, scope: Scope) -> Schema:
        if self in scope.open and self not in scope.recursive:
            name = self.name if self.name.isascii() else "Type"
            taken = name in scope.recursive.values()
            scope.recursive[self] = f"{name}-{len(scope.recursive)}" if taken else name
        if self not in scope.recursive:
            scope.open.add(self)
            schema = self.inner.schema(scope)
            scope.open.remove(self)
            if self.description:
                schema["description"] = self.description
            if self not in scope.recursive:
                return schema
            scope.definitions[scope.recursive[self]] = schema
        return {"$ref": f"#/$defs/{scope.recursive[self]}"}

    def load(self, value: Any) -> Any:
        return self.inner.load(value)

    def dump(self, value: Any) -> Any:
        return self.inner.dump(value)

    def without_null(self) -> Shape | None:
        return self.inner.without_null()

    def unknown_keys(self, value: Any) -> set[str]:
        return self.inner.unknown_keys(value)
