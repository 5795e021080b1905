"""From an annotation to its shape."""

import dataclasses
import typing
from collections import abc
from datetime import date, datetime
from enum import Enum, Flag
from types import NoneType, UnionType
from typing import Any

from .._content import Document, Image, SearchResult
from .._errors import DefinitionError
from . import docstring
from .field import Field
from .records import Member, Named, Record
from .shapes import JSON_TYPES, Array, Bytes, Choice, Map, Moment, Scalar, Scope, Shape, Tuple
from .wrappers import Constrained, Union

_ARRAYS = {list: list, set: set, frozenset: frozenset, abc.Sequence: list, abc.Set: frozenset}
_SUPPORTED = (
    "Use str, int, float, bool, bytes, date, datetime, list, set, tuple, dict, a union, a Literal,"
    " an Enum, a dataclass or a TypedDict."
)


def hints_of(owner: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(owner, include_extras=True)
    except Exception as error:
        raise DefinitionError(
            f"the annotations of `{owner.__name__}` cannot be read: {error}. Define or import each type"
            " at the top level of its module, outside `if TYPE_CHECKING`."
        ) from None


class Deriver:
    def __init__(self) -> None:
        self._named: dict[object, Named] = {}

    def shape(self, hint: Any) -> Shape:
        hint = NoneType if hint is None else hint
        origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
        if hint is Any or hint is object:
            return Shape()
        if origin is typing.Annotated:
            return self._annotated(*arguments)
        if origin in (typing.Required, typing.NotRequired, getattr(typing, "ReadOnly", typing.Required)):
            return self.shape(arguments[0])
        if origin in (typing.Union, UnionType):
            return Union([self.shape(argument) for argument in arguments])
        if origin is typing.Literal:
            return _choice(hint, arguments)
        if isinstance(hint, typing.NewType):
            return self.shape(hint.__supertype__)
        if type(hint).__name__ == "TypeAliasType":
            return self._name(hint, "", lambda: self.shape(hint.__value__))
        if isinstance(origin, type) and (shape := self._container(origin, arguments) or self._class(hint)):
            return shape
        raise DefinitionError(f"`{_spell(hint)}` has no JSON form. {_SUPPORTED}")

    def _annotated(self, hint: object, *notes: object) -> Shape:
        shape = self.shape(hint)
        for note in notes:
            if isinstance(note, str | Field):
                shape = Constrained(shape, Field(note) if isinstance(note, str) else note)
            elif type(note).__module__.startswith(("annotated_types", "pydantic", "msgspec")):
                raise DefinitionError(f"`{note!r}` would not be enforced. Use `toolcell.Field`.")
        return shape

    def _container(self, origin: type, arguments: tuple[Any, ...]) -> Shape | None:
        if origin is tuple and arguments and arguments[-1] is not ...:
            return Tuple([self.shape(argument) for argument in arguments])
        if origin is tuple or origin in _ARRAYS:
            return Array(_ARRAYS.get(origin, tuple), self.shape(arguments[0] if arguments else Any))
        if origin in (dict, abc.Mapping):
            key, item = arguments or (str, Any)
            if self.shape(key).schema(Scope("input")).get("type") != "string":
                raise DefinitionError(f"a JSON object's keys are text, not `{_spell(key)}`. Use str keys.")
            return Map(self.shape(key), self.shape(item))
        return None

    def _class(self, kind: Any) -> Shape | None:
        if not isinstance(kind, type):
            return None
        if kind in JSON_TYPES:
            return Scalar(kind)
        if kind is bytes:
            return Bytes()
        if kind is date or kind is datetime:
            return Moment(kind)
        if kind in (Image, Document, SearchResult):
            raise DefinitionError(f"`{kind.__name__}` is content. Return it alone, or in a `list[Content]`.")
        if any(
            base.__name__ == "BaseModel" and base.__module__.startswith("pydantic.") for base in kind.__mro__
        ):
            # Only a plugin with models carries this code.
            from .pydantic_models import model_shape

            return model_shape(kind)
        doc = vars(kind).get("__doc__") or ""
        # A dataclass without a docstring gets its signature as one.
        description, documented = docstring.parse("" if doc.startswith(f"{kind.__name__}(") else doc)
        if issubclass(kind, Enum) and not issubclass(kind, Flag):
            return self._name(kind, description, lambda: _choice(kind, list(kind)))
        if dataclasses.is_dataclass(kind):
            return self._name(kind, description, lambda: Record(kind, self._fields(kind, documented)))
        # Unlike `is_typeddict`, this also knows those of typing_extensions.
        if hasattr(kind, "__required_keys__"):
            return self._name(kind, description, lambda: Record(None, self._keys(kind, documented)))
        return None

    def _name(self, kind: Any, description: str, derive: abc.Callable[[], Shape]) -> Named:
        if kind not in self._named:
            named = self._named[kind] = Named(kind.__name__, description)
            named.inner = derive()
        return self._named[kind]

    def _fields(self, kind: Any, documented: dict[str, str]) -> list[Member]:
        hints, members = hints_of(kind), []
        if any(isinstance(hint, dataclasses.InitVar) for hint in hints.values()):
            raise DefinitionError(f"`{kind.__name__}` has an `InitVar`. Make it an ordinary field.")
        for field in dataclasses.fields(kind):
            parts = (field.name, self._member(kind, field.name, hints), documented.get(field.name, ""))
            if field.default is not dataclasses.MISSING:
                member = Member.with_default(*parts, field.default)
            elif field.default_factory is not dataclasses.MISSING:
                member = Member(*parts, required=False)
            else:
                member = Member.without_default(*parts)
            member.computed = not field.init
            members.append(member)
        return members

    def _keys(self, kind: Any, documented: dict[str, str]) -> list[Member]:
        hints, members = hints_of(kind), []
        for name, hint in hints.items():
            # `__required_keys__` misses these marks where annotations are strings.
            mark = typing.get_origin(hint.__origin__ if typing.get_origin(hint) is typing.Annotated else hint)
            required = mark is typing.Required or (
                mark is not typing.NotRequired and name in kind.__required_keys__
            )
            members.append(Member(name, self._member(kind, name, hints), documented.get(name, ""), required))
        return members

    def _member(self, kind: type, name: str, hints: dict[str, Any]) -> Shape:
        try:
            return self.shape(hints[name])
        except DefinitionError as error:
            raise DefinitionError(f"in `{kind.__name__}.{name}`, {error}") from None


def _choice(hint: object, options: abc.Sequence[object]) -> Choice:
    choice = Choice(options)
    if not options or any(type(value) not in JSON_TYPES for value, _ in choice.options):
        raise DefinitionError(f"`{_spell(hint)}` has no JSON form. Give it values that are text or numbers.")
    return choice


def _spell(hint: object) -> str:
    return hint.__name__ if isinstance(hint, type) else repr(hint)
