/** What the model reads when a request fails. It names only the origin, because a path or a query may hold a key. */

import { ToolError } from "../results/error.ts";

const REFUSALS: Record<string, string> = {
  "http-request-denied": "it is outside this tool's grants or limits. Do without it, or ask the operator to allow it.",
  "destination-ip-prohibited": "its address is not public. Use another, or ask the operator to allow it.",
};

const EXPLANATIONS: [RegExp, string][] = [
  [/^dns-error|^destination-not-found/, "the host name was not found. Check its spelling."],
  [/^dns-timeout/, "looking up the host name took too long. Try again later."],
  [/^destination-|^connection-refused/, "the server cannot be reached. Check the host and port, or try again later."],
  [/^connection-timeout/, "connecting took too long. Try again later."],
  [/-timeout$/, "it timed out, though the server may have acted on it. Try again if repeating it is safe."],
  [/-terminated$|-incomplete$/, "the connection ended before the response did. Try again if repeating it is safe."],
  [/^connection-limit/, "too many connections are open. Try again later."],
  [/^tls-certificate/, "the server's certificate is not trusted. Use another source."],
  [/^tls-/, "no secure connection could be made. Check the scheme and port, or use another source."],
  [/^http-request-length/, "it needs a content length. Send it with a body."],
  [/^http-request-body/, "its body is over the limit. Send less."],
  [/^http-request-method/, "its method is not valid. Use one such as GET."],
  [/^http-request-uri-invalid/, "its URL is not valid or is too long. Check the URL."],
  [/^http-request-uri-too-long/, "its URL is too long. Shorten it."],
  [/^http-request-(header|trailer)/, "its headers are too large. Send fewer or shorter ones."],
  [/^http-response-body/, "the response is over the limit. Ask for something smaller."],
  [/^http-response-(header|trailer)/, "the response's headers are too large. Use another source."],
  [/-coding$/, "the response has an encoding that is not accepted. Use another source."],
  [
    /^http-(upgrade|protocol)/,
    "the server did not answer in valid HTTP. Check the scheme and port, or use another source.",
  ],
  [/^loop-detected/, "it was sent round in a loop. Try another URL."],
  [/^configuration-error/, "the host's network settings are wrong. Tell the operator."],
];

export function failed(url: URL, explanation: string): ToolError {
  return new ToolError(`The request to ${url.origin} failed: ${explanation}`);
}

/** `code` is a case of `error-code` in `wasi:http`. */
export function fromCode(url: URL, code: string): ToolError {
  const name = code.toLowerCase();
  if (name in REFUSALS) return ToolError.denied(`The request to ${url.origin} was refused: ${REFUSALS[name]}`);
  const explanation = EXPLANATIONS.find(([pattern]) => pattern.test(name))?.[1];
  return failed(url, explanation ?? "the host had an internal error. Try again, and tell the operator if it lasts.");
}

/** Gives back a response of `fetch`, or throws an error that advises the model if its status is 400 or more. */
export function errorForStatus(response: Response): Response {
  if (response.status < 400) return response;
  const explanation = `the server answered with status ${response.status}. ${advice(response)}`;
  throw response.url ? failed(new URL(response.url), explanation) : new ToolError(`The request failed: ${explanation}`);
}

function advice({ status, headers }: Response): string {
  const wait = headers.get("retry-after") ?? "";
  if ([429, 503].includes(status) && /^\d{1,9}$/.test(wait)) return `Try again in ${wait} s.`;
  if ([401, 403, 407].includes(status)) return "Use another source, or ask the operator to check the credentials.";
  if ([404, 410].includes(status)) return "Check the URL.";
  if ([408, 429].includes(status) || status >= 500) return "Try again later.";
  return "Change the request before trying again.";
}
