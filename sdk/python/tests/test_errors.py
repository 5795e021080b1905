import unittest
from collections.abc import Callable
from types import FunctionType
from typing import Annotated, Any

from toolcell import Context, Field, need, testing, tool
from toolcell._errors import DefinitionError, from_uncaught


class DefinitionTest(unittest.TestCase):
    def refuses(self, function: Callable[..., object], message: str, **options: Any) -> None:
        with self.assertRaisesRegex(DefinitionError, f"`{function.__name__}`.*{message}"):
            testing.definition(tool(**options)(function))

    def test_an_unsupported_annotation_names_the_function_and_the_fix(self) -> None:
        for hint, message in (
            (list[complex], "argument `value`: `complex` has no JSON form. Use str"),
            (dict[int, str], "Use str keys"),
            ("Missing", "Define or import"),
            (Annotated[str, Field(minimum=1)], "only fits integer or number"),
            (Context[int], "use a dataclass"),
        ):

            def sample(value: Any) -> None:
                """A sample."""

            sample.__annotations__["value"] = hint
            with self.subTest(hint):
                self.refuses(sample, message)

    def test_other_mistakes_do_too(self) -> None:
        def silent() -> None: ...

        async def waits() -> Any:
            """Waits."""
            yield

        def spread(*values: int) -> None:
            """Spreads."""

        def stale(new: int) -> None:
            """Is stale.

            Args:
                old: Gone.
            """

        def fine(size: int) -> None:
            """Is fine."""

        self.refuses(silent, "no docstring")
        self.refuses(waits, "async generator")
        self.refuses(spread, "by name")
        self.refuses(stale, "describes `old`")

        for options, message in (
            ({"name": "a b"}, "1 to 64"),
            ({"examples": [{"size": "big"}]}, "`size` must be of type integer"),
            ({"examples": [{"size": 1, "sise": 2}]}, "`sise`, which is no argument"),
            ({"check": print}, "`check` is for parameters"),
        ):
            with self.subTest(options):
                # A function's first declaration is the one that is found.
                copy = FunctionType(fine.__code__, globals())
                copy.__annotations__ = fine.__annotations__
                self.refuses(copy, message, **options)

    def test_one_method_is_not_taken_for_a_list_of_letters(self) -> None:
        with self.assertRaisesRegex(DefinitionError, "takes lists"):
            need.http("*", "Fetches", methods="GET")


class UncaughtTest(unittest.TestCase):
    def test_the_traceback_goes_only_to_the_log(self) -> None:
        for raised, message in (
            (KeyError("city"), "The tool failed with KeyError: 'city'"),
            (AssertionError(), "The tool failed with AssertionError."),
            (SystemExit(3), "The tool exited without a result: 3"),
            (RecursionError(), "The tool recursed too deeply. Try a smaller or less nested input."),
        ):
            with self.subTest(raised), self.assertLogs() as log:
                try:
                    raise raised
                except BaseException as error:
                    self.assertEqual(str(from_uncaught(error)), message)
            self.assertIn("Traceback", log.output[0])
