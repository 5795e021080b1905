import unittest
from dataclasses import dataclass
from datetime import date
from enum import Enum
from types import GenericAlias
from typing import Any, Literal

from toolcell import Context, Error, Image, InvalidInput, add_usage, testing, tool


class Size(Enum):
    SMALL = "small"


@dataclass
class Point:
    x: int

    def __post_init__(self) -> None:
        if self.x < 0:
            raise ValueError("x is negative")


@dataclass
class Labelled:
    x: int
    label: str | None


def received(hint: object, value: object) -> object:
    seen = []

    def sample(value: Any) -> None:
        """A sample."""
        seen.append(value)

    sample.__annotations__["value"] = hint
    testing.call(tool(sample), {"value": value})
    return seen[0]


def returned(hint: object, value: object) -> testing.Result:
    def sample() -> Any:
        """A sample."""
        return value

    sample.__annotations__["return"] = hint
    return testing.call(tool(sample), {})


class CallTest(unittest.TestCase):
    def test_an_integer_is_refused_and_not_rounded(self) -> None:
        for hint in (int, float | int, Any):
            self.assertEqual(received(hint, 25000000000000000001), 25000000000000000001)
        self.assertEqual(received(float, 10**20), 1e20)
        for hint, value in ((float, 2**53 + 1), (int, 1e23)):
            with self.assertRaises(InvalidInput):
                received(hint, value)

    def test_values_arrive_as_their_types_and_return_as_json(self) -> None:
        cases: list[tuple[Any, object, object]] = [
            (int, 2.0, 2),
            (float, 2, 2.0),
            (float | int, 2, 2),
            (bytes, "aGk=", b"hi"),
            (date, "2030-01-02", date(2030, 1, 2)),
            (set[int], [2, 10], {2, 10}),
            (tuple[int, Size], [1, "small"], (1, Size.SMALL)),
            (dict[Size, Point], {"small": {"x": 1}}, {Size.SMALL: Point(1)}),
            (Point | Labelled, {"x": 1, "label": "a"}, Labelled(1, "a")),
            (Labelled | Point, {"x": 1}, Labelled(1, None)),
            (Literal[1, True], True, True),
        ]
        for hint, plain, typed in cases:
            with self.subTest(hint):
                self.assertEqual(repr(received(hint, plain)), repr(typed))
                dumped = returned(GenericAlias(list, hint), [typed]).structured[0]
                self.assertEqual(received(hint, dumped), typed)

    def test_wrong_input_names_its_place(self) -> None:
        cases: list[tuple[object, object, str]] = [
            (list[Point], [{"x": 1}, {"x": True}], r"`value\[1\].x` must be of type integer"),
            (Point | None, {}, "`value` lacks `x`"),
            (Point, {"x": -1}, "`value` is not valid: x is negative"),
            (bytes, "!", "must be base64"),
            (date, "tomorrow", "must be like 2030-01-31"),
            (float, 10**400, "must be a finite number"),
        ]
        for hint, value, message in cases:
            with self.subTest(hint), self.assertRaisesRegex(InvalidInput, message):
                received(hint, value)

    def test_plain_values_become_text(self) -> None:
        for value, content in ((2, ["2"]), (3.0, ["3"]), (0.5, ["0.5"]), (True, ["true"]), (None, [])):
            self.assertEqual(returned(type(value), value).content, content)

    def test_a_result_unlike_its_annotation_is_an_error(self) -> None:
        cases: list[tuple[object, object]] = [(str, {}), (Point, {"x": 1}), (list[float], [float("nan")])]
        for hint, value in cases:
            with self.subTest(hint), self.assertRaisesRegex(Error, "Tell the operator"):
                returned(hint, value)

    def test_content_of_the_wrong_type_is_refused_where_it_is_made(self) -> None:
        with self.assertRaisesRegex(TypeError, "Image.data is bytes, not str"):
            Image("image/png", "text")  # type: ignore[arg-type]

    def test_parameters_are_typed_and_counters_add_up(self) -> None:
        @tool
        def spend(context: Context[Point]) -> None:
            """Spends."""
            add_usage("coins", context.parameters.x)
            add_usage("coins")

        self.assertEqual(testing.call(spend, {}, parameters={"x": 2}).usage, {"coins": 3})
        self.assertEqual(testing.call(spend, {}, parameters={"x": 2**40}).usage, {"coins": 2**32 - 1})
        with self.assertRaisesRegex(Error, "caller's parameters") as caught:
            testing.call(spend, {})
        self.assertNotIsInstance(caught.exception, InvalidInput)
