import assert from "node:assert/strict";
import { test } from "node:test";

import { errorForStatus, fromCode } from "../src/http/failure.ts";
import { fetchThrough } from "../src/http/fetch.ts";
import { sendIfStopped } from "../src/http/stopped.ts";

/** A `fetch` that gets these replies, the last of them for ever, and what it sent. */
function served(...replies: [number, Record<string, string>?][]): [typeof fetch, string[]] {
  const sent: string[] = [];
  const send = fetchThrough(async ({ method, url, headers, body }) => {
    const [status, fields = {}] = replies[sent.length] ?? replies.at(-1);
    sent.push(`${method} ${url} [${[...headers.keys()].sort()}] ${new TextDecoder().decode(body)}`.trim());
    return { status, headers: Object.entries(fields), body: new TextEncoder().encode("done") };
  });
  return [send, sent];
}

test("redirects keep or drop the body, and credentials stay with their origin", async () => {
  const [fetch, sent] = served([307, { location: "/b" }], [302, { location: "https://b.test/" }], [200]);
  const response = await fetch("https://a.test/a#part", { method: "post", headers: { Authorization: "k" }, body: "é" });
  assert.deepEqual(sent, [
    "POST https://a.test/a [authorization,content-length,content-type] é",
    "POST https://a.test/b [authorization,content-length,content-type] é",
    "GET https://b.test/ []",
  ]);
  assert.deepEqual([response.url, response.redirected, await response.text()], ["https://b.test/", true, "done"]);
});

test("redirects are limited, and can be turned off", async () => {
  const [fetch, sent] = served([301, { location: "/" }]);
  await assert.rejects(fetch("https://a.test/"), /too many times/);
  assert.equal(sent.length, 11);
  assert.equal((await fetch("https://a.test/", { redirect: "manual" })).status, 301);
  await assert.rejects(fetch("https://a.test/", { redirect: "error" }), /was redirected/);
  await assert.rejects(served([301, { location: "file:///a" }])[0]("https://a.test/"), /unusable URL/);
});

test("a Request is sent whole", async () => {
  const [fetch, sent] = served([204]);
  const response = await fetch(
    new Request("https://a.test/", { method: "PUT", body: new URLSearchParams({ a: "b" }) }),
  );
  assert.deepEqual([sent, response.body], [["PUT https://a.test/ [content-length,content-type] a=b"], null]);
});

test("a wrong URL or an aborted signal sends nothing", async () => {
  const [fetch, sent] = served([200]);
  for (const url of ["a.test", "ftp://a.test", "https://u:p@a.test"])
    await assert.rejects(fetch(url), { kind: "invalid-input" });
  await assert.rejects(fetch("https://a.test", { signal: AbortSignal.abort() }), { name: "AbortError" });
  assert.deepEqual(sent, []);
});

test("a request that is left is marked for the host, and keeps its own headers", async (t) => {
  const [fetch, sent] = served([202]);
  t.mock.method(globalThis, "fetch", fetch);
  await sendIfStopped("https://a.test/", { method: "DELETE", headers: { a: "b" } });
  await sendIfStopped(new Request("https://a.test/", { method: "POST", headers: { a: "b" }, body: "é" }));
  assert.deepEqual(sent, [
    "DELETE https://a.test/ [a,toolcell-if-stopped]",
    "POST https://a.test/ [a,content-length,content-type,toolcell-if-stopped] é",
  ]);
});

test("errors advise the model, and name only the origin", async () => {
  const response = await served([429, { "retry-after": "3" }])[0]("https://a.test/?key=hidden");
  const message = "The request to https://a.test failed: the server answered with status 429. Try again in 3 s.";
  assert.throws(() => errorForStatus(response), { message });

  const url = new URL("https://a.test/?key=hidden");
  const kinds = ["HTTP-request-denied", "destination-IP-prohibited", "connection-refused"].map(
    (code) => fromCode(url, code).kind,
  );
  assert.deepEqual(kinds, ["denied", "denied", "failed"]);
  assert.match(
    fromCode(url, "DNS-error").message,
    /^The request to https:\/\/a.test failed: the host name was not found/,
  );
});
