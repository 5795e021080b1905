"""Shapes that are made of others, and stand for the same value."""

from collections.abc import Callable, Iterable
from typing import Any

from .._errors import DefinitionError
from .field import Field
from .shapes import Mismatch, Scalar, Schema, Scope, Shape

_LENGTH_NOUNS = {"string": "Length", "array": "Items", "object": "Properties"}


class Union(Shape):
    def __init__(self, choices: list[Shape]) -> None:
        self.choices = choices

    def schema(self, scope: Scope) -> Schema:
        return {"anyOf": [choice.schema(scope) for choice in self.choices]}

    def load(self, value: Any) -> Any:
        return _first_fit((choice.load for choice in self._closest_first(value)), value)

    def dump(self, value: Any) -> Any:
        return _first_fit((choice.dump for choice in self._closest_first(value)), value)

    def without_null(self) -> Shape | None:
        rest = [each for each in self.choices if not (isinstance(each, Scalar) and each.kind is type(None))]
        if len(rest) == len(self.choices):
            return None
        return rest[0] if len(rest) == 1 else Union(rest)

    def _closest_first(self, value: object) -> list[Shape]:
        """A record that would drop keys, or a number that would change type, is a last resort."""

        def distance(choice: Shape) -> int:
            if isinstance(choice, Scalar):
                return choice.kind is not type(value)
            return len(choice.unknown_keys(value))

        return sorted(self.choices, key=distance)


def _first_fit(converters: Iterable[Callable[[Any], Any]], value: object) -> Any:
    mismatches = []
    for convert in converters:
        try:
            return convert(value)
        except Mismatch as error:
            mismatches.append(error)
    # The choice that got furthest is most likely the one that was meant.
    raise max(mismatches, key=lambda error: len(error.path))


class Constrained(Shape):
    """Only the schema changes, since the host checks each value against it."""

    def __init__(self, inner: Shape, field: Field) -> None:
        self.inner, self.field = inner, field

    def schema(self, scope: Scope) -> Schema:
        schema, field = self.inner.schema(scope), self.field
        numeric = {"integer": "", "number": ""}
        for option, value, keyword, suffixes in (
            ("minimum", field.minimum, "minimum", numeric),
            ("maximum", field.maximum, "maximum", numeric),
            ("min_length", field.min_length, "min", _LENGTH_NOUNS),
            ("max_length", field.max_length, "max", _LENGTH_NOUNS),
            ("pattern", field.pattern, "pattern", {"string": ""}),
        ):
            if value is None:
                continue
            targets = [each for each in schema.get("anyOf", [schema]) if each.get("type") in suffixes]
            if not targets:
                raise DefinitionError(f"`Field({option}=)` only fits {' or '.join(suffixes)}. Remove it.")
            for target in targets:
                target[keyword + suffixes[target["type"]]] = value
        if field.description:
            schema["description"] = field.description
        return schema | dict(field.extra or {})

    def load(self, value: Any) -> Any:
        return self.inner.load(value)

    def dump(self, value: Any) -> Any:
        return self.inner.dump(value)

    def without_null(self) -> Shape | None:
        inner = self.inner.without_null()
        return inner and Constrained(inner, self.field)

    def unknown_keys(self, value: Any) -> set[str]:
        return self.inner.unknown_keys(value)
