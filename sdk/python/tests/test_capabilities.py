import json
import unittest
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from toolcell import Denied, Error, InvalidInput, config, fs, http, kv, models, testing
from toolcell.testing import HttpRequest, HttpResponse


@contextmanager
def serving(*answers: HttpResponse) -> Iterator[list[HttpRequest]]:
    seen: list[HttpRequest] = []

    def answer(request: HttpRequest) -> HttpResponse:
        seen.append(request)
        return answers[min(len(seen), len(answers)) - 1]

    with testing.host(http=answer):
        yield seen


def redirect(status: int, location: str) -> HttpResponse:
    return HttpResponse(status, headers={"Location": location})


class HttpTest(unittest.TestCase):
    def test_a_url_is_normalised_and_its_query_extended(self) -> None:
        with serving(HttpResponse()) as seen:
            http.get("HTTPS://Bücher.test:443/a/../é b?x=1#top", query={"q": ["a&b", True], "no": None})
        self.assertEqual(seen[0].url, "https://xn--bcher-kva.test/%C3%A9%20b?x=1&q=a%26b&q=true")

    def test_a_wrong_request_is_invalid_input_and_is_not_sent(self) -> None:
        with serving(HttpResponse()) as seen:
            for url in ("a.test", "ftp://a.test", "https://me:secret@a.test", "https://a.test:x", "https://"):
                self.assertRaises(InvalidInput, http.get, url)
            self.assertRaises(InvalidInput, http.get, "https://a.test", headers={"a": "b\r\nc: d"})
        self.assertEqual(seen, [])

    def test_a_redirect_keeps_or_drops_the_body_by_its_status(self) -> None:
        for status, expected in ((302, ("GET", b"")), (303, ("GET", b"")), (307, ("POST", b"[1]"))):
            with serving(redirect(status, "/b"), HttpResponse()) as seen:
                self.assertEqual(http.post("https://a.test/a", json=[1]).url, "https://a.test/b")
            self.assertEqual((seen[1].method, seen[1].body), expected)
            self.assertEqual("content-type" in seen[1].headers, status == 307)

    def test_credentials_stay_with_their_origin(self) -> None:
        with serving(redirect(302, "/b"), redirect(302, "https://b.test/"), HttpResponse()) as seen:
            http.get("https://a.test/", headers={"Authorization": "key"})
        self.assertEqual(["authorization" in request.headers for request in seen], [True, True, False])

    def test_redirects_are_limited(self) -> None:
        with serving(redirect(302, "/")) as seen:
            self.assertRaisesRegex(Error, "too many times", http.get, "https://a.test/", redirects=2)
            self.assertEqual(len(seen), 3)
            self.assertEqual(http.get("https://a.test/", redirects=0).status, 302)

    def test_a_request_that_is_left_is_marked_for_the_host(self) -> None:
        with serving(HttpResponse(202)) as seen:
            http.send_if_stopped("post", "https://a.test/", query={"id": 1}, headers={"a": "b"}, json=[1])
        [left] = seen
        self.assertEqual((left.method, left.url, left.body), ("POST", "https://a.test/?id=1", b"[1]"))
        self.assertEqual((left.headers["toolcell-if-stopped"], left.headers["a"]), ("true", "b"))

    def test_a_bad_status_gives_advice_and_only_the_origin(self) -> None:
        with serving(HttpResponse(429, headers={"retry-after": "7"})), self.assertRaises(Error) as caught:
            http.get("https://a.test/path?key=hidden").raise_for_status()
        expected = (
            "The request to https://a.test failed: the server answered with status 429. Try again in 7 s."
        )
        self.assertEqual(str(caught.exception), expected)

    def test_a_body_is_read_in_parts_and_in_its_charset(self) -> None:
        with serving(HttpResponse(200, b"caf\xe9", {"content-type": "text/plain; charset=latin-1"})):
            response = http.get("https://a.test/")
        self.assertEqual((response.read(2), response.text()), (b"ca", "fé"))


class OtherCapabilitiesTest(unittest.TestCase):
    def test_an_image_is_decoded(self) -> None:
        reply = {"model": "m", "data": "aGk=", "input_tokens": 1, "output_tokens": 2}
        with serving(HttpResponse(200, json.dumps(reply))) as seen:
            self.assertEqual(models.image("A cat", size="1x1").data, b"hi")
        self.assertEqual(json.loads(seen[0].body), {"prompt": "A cat", "size": "1x1"})

    def test_a_model_that_is_not_granted_is_denied(self) -> None:
        with serving(HttpResponse(403, '{"error": "Use m."}')):
            self.assertRaisesRegex(Denied, "Use m.", models.text, "Why?", model="other")

    def test_storage_holds_json_and_counters(self) -> None:
        with testing.host(kv={"broken": b"{"}):
            kv.set_json("list", ["é"])
            self.assertEqual((kv.increment("n", 2), kv.get_json("n"), kv.get_json("list")), (2, 2, ["é"]))
            self.assertRaisesRegex(Error, "Replace or delete", kv.get_json, "broken")
            kv.delete("broken")
            self.assertEqual(kv.keys(), ["list", "n"])

    def test_a_transaction_sees_its_own_writes_and_makes_them_at_its_end(self) -> None:
        stored = {"a": b"1", "b": b"2"}

        def swap(store: kv.Transaction) -> object:
            store.set_json("b", store.get_json("a"))
            store.delete("a")
            return store.get("a"), store.get("b"), dict(stored)

        with testing.host(kv=stored):
            self.assertEqual(kv.transaction(swap), (None, b"1", {"a": b"1", "b": b"2"}))
        self.assertEqual(stored, {"b": b"1"})

    def test_a_commit_checks_every_file_before_it_changes_one(self) -> None:
        with TemporaryDirectory() as folder, testing.host():
            a, b = Path(folder, "a"), Path(folder, "new/b")
            fs.write(a, "é")
            a.chmod(0o750)
            move = fs.Change(b, "moved", expected=fs.ABSENT, moved_from=a)
            self.assertRaises(fs.Conflict, fs.commit, move, fs.Change(a, None, expected="other"))
            self.assertRaisesRegex(ValueError, "another change", fs.commit, move)
            self.assertFalse(b.exists())
            fs.commit(move, fs.Change(a, None, expected="é"))
            self.assertEqual((a.exists(), b.read_text(), b.stat().st_mode & 0o777), (False, "moved", 0o750))

    def test_a_capability_outside_a_call_says_where_to_use_it(self) -> None:
        with testing.host(config={"region": "eu"}):
            self.assertEqual(config.get("region"), "eu")
            self.assertRaises(Denied, kv.get, "key")
        self.assertRaisesRegex(Error, "inside a tool", config.get, "region")
