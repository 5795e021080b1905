import unittest
from dataclasses import dataclass, field
from enum import Enum
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from toolcell import Content, Context, Field, Image, testing, tool


class Colour(Enum):
    """A paint."""

    RED = "red"
    BLUE = "blue"


@dataclass
class Tree:
    """A node.

    Attributes:
        label: Its name.
    """

    label: str
    children: "list[Tree]" = field(default_factory=list)


class Options(TypedDict):
    depth: int
    mode: "NotRequired[str]"


@dataclass
class Limits:
    uses: Annotated[int, Field(extra={"x-spans-request": True})] = 3


def define(argument: object = str, returns: object = str) -> dict[str, Any]:
    def sample(value: Any) -> None:
        """A sample."""

    sample.__annotations__ = {"value": argument, "return": returns}
    return testing.definition(tool(sample))


class SchemaTest(unittest.TestCase):
    def test_each_kind_of_annotation_has_a_schema(self) -> None:
        text, whole = {"type": "string"}, {"type": "integer"}
        pair = {"type": "array", "minItems": 2, "maxItems": 2}
        cases: list[tuple[object, object]] = [
            (bool, {"type": "boolean"}),
            (float, {"type": "number"}),
            (Any, {}),
            (bytes, text | {"contentEncoding": "base64"}),
            (list[int], {"type": "array", "items": whole}),
            (tuple[int, ...], {"type": "array", "items": whole}),
            (tuple[int, int], pair | {"items": whole}),
            (tuple[int, str], pair | {"prefixItems": [whole, text]}),
            (dict[str, int], {"type": "object", "additionalProperties": whole}),
            (int | str, {"anyOf": [whole, text]}),
            (int | None, whole),
            (Literal["a", 1], {"enum": ["a", 1]}),
            (Colour, text | {"enum": ["red", "blue"], "description": "A paint."}),
            (
                Options,
                {"type": "object", "properties": {"depth": whole, "mode": text}, "required": ["depth"]},
            ),
            (Annotated[int | None, "Size", Field(minimum=0)], whole | {"description": "Size", "minimum": 0}),
            (Annotated[str, Field(max_length=3, pattern="a")], text | {"maxLength": 3, "pattern": "a"}),
            (Annotated[list[int], Field(min_length=1)], {"type": "array", "items": whole, "minItems": 1}),
        ]
        for hint, expected in cases:
            with self.subTest(hint):
                self.assertEqual(define(hint)["input_schema"]["properties"]["value"], expected)

    def test_the_docstring_and_defaults_reach_the_schema(self) -> None:
        @tool(name="paint-it")
        def paint(wall: str, colour: Colour = Colour.RED, coats: int | None = None) -> None:
            """Paints a
            wall.

            Args:
                wall (str): Which one, for
                    example: north.
                colour: The top coat.

            - It dries
              slowly.
            """

        defined = testing.definition(paint)
        self.assertEqual(defined["name"], "paint-it")
        self.assertEqual(defined["description"], "Paints a wall.\n\n- It dries slowly.")
        self.assertEqual(defined["input_schema"]["required"], ["wall"])
        wall, colour, coats = defined["input_schema"]["properties"].values()
        self.assertEqual(wall["description"], "Which one, for example: north.")
        self.assertEqual((colour["default"], colour["description"]), ("red", "The top coat."))
        self.assertEqual(coats, {"type": "integer"})

    def test_sphinx_and_numpy_docstrings_describe_arguments_too(self) -> None:
        def sphinx(wall: str, width: int, height: int) -> None:
            """Paints.

            :param wall: Which one, for
                example: north.
            :type wall: str
            :param int width: In metres.
            :param height: In metres.
            :returns: Nothing.
            :rtype: None
            """

        def numpy(wall: str, width: int, height: int) -> None:
            """Paints.

            Parameters
            ----------
            wall : str
                Which one, for
                example: north.
            width, height : int
                In metres.

            Returns
            -------
            Nothing.
            """

        for function in (sphinx, numpy):
            with self.subTest(function.__name__):
                defined = testing.definition(tool(function))
                self.assertEqual(defined["description"], "Paints.\n\nReturns: Nothing.")
                about = [each["description"] for each in defined["input_schema"]["properties"].values()]
                self.assertEqual(about, ["Which one, for example: north.", "In metres.", "In metres."])

    def test_a_recursive_type_is_a_reference_but_never_at_the_root(self) -> None:
        defined, reference = define(Tree, Tree), {"$ref": "#/$defs/Tree"}
        self.assertEqual(defined["input_schema"]["properties"]["value"], reference)
        tree = defined["input_schema"]["$defs"]["Tree"]
        self.assertEqual(tree["properties"]["children"]["items"], reference)
        self.assertEqual(tree["properties"]["label"]["description"], "Its name.")
        self.assertEqual(defined["output_schema"]["required"], ["label", "children"])
        self.assertIn("Tree", defined["output_schema"]["$defs"])

    def test_only_data_has_an_output_schema(self) -> None:
        for content in (str, int, None, Image, str | Image, list[Content], list[Image]):
            self.assertIsNone(define(returns=content)["output_schema"], content)
        for data in (list[str], dict[str, int], Options, Tree | None):
            self.assertIsNotNone(define(returns=data)["output_schema"], data)

    def test_parameters_are_closed_marked_and_hidden_from_the_model(self) -> None:
        defined = define(Context[Limits])
        self.assertEqual(defined["input_schema"], {"type": "object", "properties": {}})
        uses = {"type": "integer", "x-spans-request": True, "default": 3}
        expected = {"type": "object", "properties": {"uses": uses}, "additionalProperties": False}
        self.assertEqual(defined["parameters_schema"], expected)
        self.assertIsNone(define(Context)["parameters_schema"])
