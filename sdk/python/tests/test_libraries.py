"""The adapters under `testing.host`. tests/sdks/libraries runs them in a component, with requests too."""

import asyncio
import decimal
import http.client
import unittest
import urllib.error
import urllib.request
from typing import Any

import httpx2
import pydantic
from pydantic import v1
from toolcell import Context, Denied, Error, InvalidInput, testing, tool
from toolcell._errors import DefinitionError, from_uncaught
from toolcell._http.failure import from_code
from toolcell._http.url import parse

URL = "https://api.example.com/a?key=1"


class HttpTest(unittest.TestCase):
    def setUp(self) -> None:
        self.seen: list[testing.HttpRequest] = []
        self.code = ""
        self.enterContext(testing.host(http=self.answer))

    def answer(self, request: testing.HttpRequest) -> testing.HttpResponse:
        self.seen.append(request)
        if self.code:
            raise from_code(parse(request.url), self.code)
        return testing.HttpResponse(201, request.body, {"x-name": "é"})

    def test_a_body_of_unknown_length_goes_with_its_length_and_no_connection_headers(self) -> None:
        with urllib.request.urlopen(URL, iter([b"a\r\n", b"b"])) as reply:
            self.assertEqual((reply.status, reply.reason, reply.read()), (201, "Created", b"a\r\nb"))
        self.assertEqual(httpx2.post(URL, content=iter([b"a\r\n", b"b"])).headers["x-name"], "é")
        self.assertEqual([(each.url, each.headers["content-length"]) for each in self.seen], [(URL, "4")] * 2)
        for request in self.seen:
            self.assertFalse(request.headers.keys() & {"host", "connection", "transfer-encoding"})

    def test_a_failure_is_the_librarys_own_and_the_model_reads_no_url(self) -> None:
        for self.code, from_httpx, from_urllib in (
            ("DnsError", httpx2.ConnectError, urllib.error.URLError),
            ("ConnectionTimeout", httpx2.ConnectTimeout, urllib.error.URLError),
            ("HttpResponseTimeout", httpx2.ReadTimeout, TimeoutError),
            ("ConnectionTerminated", httpx2.ReadError, ConnectionError),
            ("HttpRequestDenied", httpx2.ConnectError, urllib.error.URLError),
        ):
            expected = from_code(parse(URL), self.code)
            for get, kind in ((httpx2.get, from_httpx), (urllib.request.urlopen, from_urllib)):
                with self.subTest(self.code), self.assertLogs("toolcell"):
                    with self.assertRaises(kind) as caught:
                        get(URL)
                    read = from_uncaught(caught.exception)
                    self.assertEqual(str(read), str(expected))
                    self.assertEqual(isinstance(read, Denied), isinstance(expected, Denied))

    def test_only_a_failure_to_connect_is_retried(self) -> None:
        for self.code, attempts in (("ConnectionRefused", 3), ("HttpResponseTimeout", 1)):
            self.seen.clear()
            client = httpx2.Client(transport=httpx2.HTTPTransport(retries=2))
            self.assertRaises(httpx2.TransportError, client.post, URL)
            self.assertEqual(len(self.seen), attempts)

    def test_options_that_the_host_cannot_honour_are_errors(self) -> None:
        self.assertRaisesRegex(Error, "a proxy", httpx2.get, URL, proxy="http://proxy.example.com")
        self.assertRaisesRegex(Error, "authorities", httpx2.get, URL, verify="own.pem")
        tunnel = http.client.HTTPSConnection("proxy.example.com")
        tunnel.set_tunnel("api.example.com")
        self.assertRaisesRegex(Error, "a proxy", tunnel.request, "GET", "/")
        self.assertEqual(self.seen, [])

    def test_an_async_tool_uses_an_async_client(self) -> None:
        @tool
        async def echo(text: str) -> str:
            """Echoes."""
            async with httpx2.AsyncClient() as client:
                replies = await asyncio.gather(*(client.post(URL, content=letter) for letter in text))
            return "".join(reply.text for reply in replies)

        self.assertEqual(testing.call(echo, {"text": "ab"}).content, ["ab"])


class RestoringTest(unittest.TestCase):
    def test_the_libraries_are_their_own_again_afterwards(self) -> None:
        owners = (http.client.HTTPConnection, http.client.HTTPSConnection, httpx2.HTTPTransport)
        before = [dict(vars(owner)) for owner in owners]
        with testing.host():
            self.assertRaises(Denied, httpx2.get, URL)
        self.assertEqual([dict(vars(owner)) for owner in owners], before)


class Node(v1.BaseModel):
    title: str = v1.Field(alias="type", max_length=3)
    pair: tuple[int, str | None] | None = None
    children: "list[Node]" = []


class ModelTest(unittest.TestCase):
    def test_a_recursive_model_has_a_current_schema_with_nulls(self) -> None:
        @tool
        def same(node: Node) -> Node:
            """Gives it back."""
            return node

        defined = testing.definition(same)
        fields = defined["input_schema"]["$defs"]["Node"]["properties"]
        self.assertEqual(fields["type"], {"type": "string", "maxLength": 3})
        self.assertEqual(fields["children"]["items"], {"$ref": "#/$defs/Node"})
        self.assertEqual(fields["pair"]["prefixItems"][1], {"anyOf": [{"type": "string"}, {"type": "null"}]})
        self.assertIn({"type": "null"}, defined["output_schema"]["properties"]["pair"]["anyOf"])
        result = testing.call(same, {"node": {"type": "a"}})
        self.assertEqual(result.structured, {"type": "a", "pair": None, "children": []})
        with self.assertRaisesRegex(InvalidInput, r"`node.children\[0\].type` is not valid: ensure"):
            testing.call(same, {"node": {"type": "a", "children": [{"type": "long"}]}})

    def test_the_schema_refuses_and_changes_nothing_that_the_model_would_take(self) -> None:
        class Order(v1.BaseModel):
            code: v1.constr(strip_whitespace=True, max_length=3)
            tags: list[str] | None = v1.Field(default_factory=lambda: ["usual"])

        @tool
        def order(order: Order) -> str:
            """Takes it."""
            return f"{order.code} {order.tags}"

        fields = testing.definition(order)["input_schema"]["properties"]["order"]["properties"]
        self.assertEqual(fields["code"], {"type": "string"})
        self.assertEqual(list(fields["tags"]), ["anyOf"])
        self.assertEqual(
            testing.call(order, {"order": {"code": " usd ", "tags": None}}).content, ["usd None"]
        )

    def test_an_integer_is_never_rounded_to_fit_a_float(self) -> None:
        class Part(v1.BaseModel):
            serial: int = 0
            weights: list[float] = []

        class Order(v1.BaseModel):
            part: Part

        @tool
        def show(order: Order) -> str:
            """Shows it."""
            return f"{order.part.serial} {order.part.weights}"

        def call(**part: object) -> object:
            return testing.call(show, {"order": {"part": part}}).content

        self.assertEqual(call(serial=2**53 + 1, weights=[2**54]), [f"{2**53 + 1} [{float(2**54)}]"])
        self.assertRaisesRegex(
            InvalidInput, f"has {2**53 + 1}, which a float", call, weights=[2**53, 2**53 + 1]
        )
        for serial in (2**53, 2**53 + 1):
            self.assertRaisesRegex(InvalidInput, "cannot hold", call, serial=serial, weights=[2**53 + 1])
        self.assertRaisesRegex(InvalidInput, "too large", call, weights=[10**400])

    def test_a_decimal_is_refused_since_it_would_be_rounded(self) -> None:
        def take(value: Any) -> None:
            """Takes it."""

        take.__annotations__["value"] = v1.create_model("Price", amounts=(list[decimal.Decimal], ...))
        self.assertRaisesRegex(DefinitionError, "Decimal in `amounts`", testing.definition, tool(take))

    def test_a_model_can_be_the_callers_parameters(self) -> None:
        @tool
        def title(context: Context[Node]) -> str:
            """Reads it."""
            return context.parameters.title

        self.assertEqual(testing.call(title, {}, parameters={"type": "a"}).content, ["a"])

    def test_pydantic_2_is_refused_as_the_build_would_refuse_it(self) -> None:
        def take(value: Any) -> None:
            """Takes it."""

        take.__annotations__["value"] = pydantic.create_model("New", a=(int, ...))
        self.assertRaisesRegex(DefinitionError, "pydantic 2.*dataclass", testing.definition, tool(take))
