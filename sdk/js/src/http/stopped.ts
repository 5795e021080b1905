/**
 * Leaves a request with the host, which sends it only if this call is stopped before it returns, as by a timeout or a
 * client that goes away. No `finally` block runs then. Use it to cancel work at a server.
 *
 * It takes the arguments of `fetch`. A call can leave four requests, of 64 KiB each.
 */
export async function sendIfStopped(input: RequestInfo | URL, init: RequestInit = {}): Promise<void> {
  const headers = new Headers(init.headers ?? (input instanceof Request ? input.headers : undefined));
  headers.set("toolcell-if-stopped", "true");
  await fetch(input, { ...init, headers, redirect: "manual" });
}
