"""Pydantic 1's models. Pydantic describes, validates and writes them."""

import json
import sys
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any

from .._errors import DefinitionError
from .records import Named
from .shapes import Mismatch, Schema, Scope, Shape

_SUBSCHEMAS = ("items", "additionalProperties", "anyOf", "oneOf", "allOf")
_SCALARS = frozenset([str, int, float, bool, type(None)])
# Notes on pydantic's schemas, which are removed again.
_CHANGES_TEXT, _HAS_FACTORY = "x-changes-text", "x-has-factory"


def model_shape(kind: Any) -> Named:
    if hasattr(kind, "model_validate") and not hasattr(kind, "__config__"):
        raise DefinitionError(
            f"`{kind.__name__}` is a model of pydantic 2, whose core is native code and cannot run in a"
            ' plugin. Use a dataclass with `toolcell.Field`, or depend on "pydantic<2".'
        )
    named = Named(kind.__name__, "")
    named.inner = Model(kind)
    return named


class Model(Shape):
    def __init__(self, kind: Any) -> None:
        self.kind = kind
        raw = _schema_with_nulls(kind)
        definitions = raw.pop("definitions", {})
        named = {f"#/definitions/{name}": Named(name, "") for name in definitions}
        for each in named.values():
            each.inner = _Converted(definitions[each.name], named)
        self._root = _Converted(raw, named)

    def schema(self, scope: Scope) -> Schema:
        return self._root.schema(scope)

    def load(self, value: Any) -> Any:
        # `parse_obj` would make an object of a list of pairs.
        if type(value) is not dict and not self.kind.__custom_root_type__:
            raise Mismatch("must be an object")
        try:
            model = self.kind.parse_obj(value)
        except OverflowError:
            raise Mismatch("has a number that is too large for its field") from None
        except ValueError as error:
            first = error.errors()[0]  # type: ignore[attr-defined]
            mismatch = Mismatch(f"is not valid: {first['msg'].rstrip('.')}")
            steps = (step for step in first["loc"] if step != "__root__")
            mismatch.path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
            raise mismatch from None
        _refuse_rounding(value, model)
        return model

    def dump(self, value: Any) -> Any:
        if not isinstance(value, self.kind):
            raise Mismatch(f"must be a {self.kind.__name__}")
        return json.loads(value.json(by_alias=True))

    def unknown_keys(self, value: Any) -> set[str]:
        known = {field.alias for field in self.kind.__fields__.values()}
        return value.keys() - known if isinstance(value, dict) else set()


def _refuse_rounding(value: Any, model: Any) -> None:
    """Pydantic makes a float of any integer, so this looks for a large one that the model has as a float."""
    large = Counter(each for each in _all_of(int, value) if 2**53 < abs(each) <= sys.float_info.max)
    if not large:
        return
    floats = set(_all_of(float, model))
    for number in large - Counter(_all_of(int, model)):
        if float(number) != number and float(number) in floats:
            raise Mismatch(f"has {number}, which a float cannot hold exactly. Add `.0` to have it rounded")


def _all_of(kind: type, root: Any) -> Iterator[Any]:
    """Each value of that type in a model or in JSON."""
    values = [root]
    for value in values:
        if type(value) is kind:
            yield value
        elif type(value) in _SCALARS:
            continue
        elif isinstance(value, list | tuple | set | frozenset | deque):
            values += value
        elif isinstance(value, dict):
            values += value.values()
        elif hasattr(value, "__fields__") or hasattr(value, "__dataclass_fields__"):
            values += getattr(value, "__dict__", {}).values()


def _schema_with_nulls(kind: Any) -> Schema:
    """Pydantic 1 leaves `None` out of its schemas, so the host would refuse an input or result with one."""
    package = next(base for base in kind.__mro__ if base.__module__.startswith("pydantic")).__module__
    module: Any = sys.modules[f"{package.rpartition('.')[0]}.schema"]
    original = module.field_type_schema

    def marked(field: Any, **options: Any) -> Any:
        schema, *rest = original(field, **options)
        inner = field.type_
        if isinstance(inner, type) and any(base.__name__ == "Decimal" for base in inner.__mro__):
            raise DefinitionError(
                f"`{kind.__name__}` has a Decimal in `{field.name.lstrip('_')}`, which pydantic would round."
                " Use a `str`, and make the Decimal from that."
            )
        changes = [getattr(inner, name, False) for name in ("strip_whitespace", "to_upper", "to_lower")]
        changes += [
            getattr(field.model_config, f"anystr_{it}") for it in ("strip_whitespace", "upper", "lower")
        ]
        if any(changes) and schema.get("type") == "string":
            schema[_CHANGES_TEXT] = True
        if field.default_factory:
            schema[_HAS_FACTORY] = True
        return (schema | {"nullable": True} if field.allow_none and schema else schema), *rest

    module.field_type_schema = marked
    try:
        schema: Schema = json.loads(json.dumps(module.model_schema(kind), default=kind.__json_encoder__))
    except (TypeError, ValueError) as error:
        raise DefinitionError(f"`{kind.__name__}` has no JSON form: {error}. Change that field.") from None
    finally:
        module.field_type_schema = original
    return schema


class _Converted(Shape):
    """One of pydantic's draft 7 schemas as 2020-12, inline unless it is recursive."""

    def __init__(self, raw: Schema, named: dict[str, Named]) -> None:
        self._raw, self._named = raw, named

    def schema(self, scope: Scope) -> Schema:
        schema: Schema = self._convert(self._raw, scope)
        return schema

    def _convert(self, raw: Any, scope: Scope, absent_is_null: bool = False) -> Any:
        if isinstance(raw, list):
            return [self._convert(each, scope) for each in raw]
        if not isinstance(raw, dict):
            return raw
        # A title only repeats the name, and a discriminator refers to definitions that are now inline.
        schema = {key: value for key, value in raw.items() if key not in ("title", "discriminator")}
        schema.pop(_HAS_FACTORY, None)
        # Pydantic checks these after it has trimmed the text or changed its case, and the host would before.
        if schema.pop(_CHANGES_TEXT, False):
            schema = {key: value for key, value in schema.items() if key not in ("maxLength", "pattern")}
        if schema.get("description") == "An enumeration.":
            del schema["description"]
        for key in schema.keys() & _SUBSCHEMAS:
            schema[key] = self._convert(schema[key], scope)
        for key in schema.keys() & {"properties", "patternProperties"}:
            schema[key] = {
                name: self._convert(each, scope, _is_none_if_absent(raw, name) and scope.purpose == "input")
                for name, each in schema[key].items()
            }
        if isinstance(schema.get("items"), list):
            schema["prefixItems"] = schema.pop("items")
        if len(schema.get("allOf", ())) == 1:
            schema = schema.pop("allOf")[0] | schema
        if "$ref" in raw:
            schema = self._named[schema.pop("$ref")].schema(scope) | schema
        # The host reads null for an optional property as absent, so "or null" would only cost tokens.
        if schema.pop("nullable", False) and not absent_is_null:
            notes = {key: schema.pop(key) for key in ("description", "default") if key in schema}
            return {"anyOf": [schema, {"type": "null"}], **notes}
        return schema


def _is_none_if_absent(record: Schema, name: str) -> bool:
    field = record.get("properties", {}).get(name)
    is_optional = field is not None and name not in record.get("required", ())
    return is_optional and "default" not in field and _HAS_FACTORY not in field
