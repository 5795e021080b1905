// Requests to /admin. The token is kept for this tab only, and goes in a header.

const KEY = "toolcell-token";
const PATIENCE_MS = 15_000;

export const hasToken = () => sessionStorage.getItem(KEY) !== null;

// A header takes only ASCII. Other characters are replaced, and the host then refuses the token as wrong.
export const setToken = (token) => sessionStorage.setItem(KEY, token.trim().replace(/[^!-~]/g, "?"));

export const forgetToken = () => sessionStorage.removeItem(KEY);

/** `status` is 0 if the host did not answer. */
export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Keeps a schema's numbers as they were written, in browsers that can do that. */
function keepDigits(_, value, context) {
  const isChanged = typeof value === "number" && JSON.rawJSON && String(value) !== context.source;
  return isChanged ? JSON.rawJSON(context.source) : value;
}

async function request(path, { signal = AbortSignal.timeout(PATIENCE_MS), reviver, named = {}, ...options }) {
  const headers = { authorization: `Bearer ${sessionStorage.getItem(KEY)}` };
  // `fetch` sends each character of a header as one byte, and the host reads these headers as UTF-8.
  for (const [name, text] of Object.entries(named)) if (text) headers[name] = String.fromCharCode(...new TextEncoder().encode(text));
  let response, body;
  try {
    response = await fetch(`admin/${path}`, { ...options, headers, signal });
    body = JSON.parse(await response.text(), reviver);
  } catch {
    throw new ApiError(0, "The host cannot be reached.");
  }
  if (!response.ok) throw new ApiError(response.status, body.error?.message ?? `The host answered ${response.status}.`);
  return body;
}

export const get = (path) => request(path, {});

export const getExactly = (path) => request(path, { reviver: keepDigits });

/** Like `get`, but gives null for a 404. */
export const find = (path) => get(path).catch((error) => (error.status === 404 ? null : Promise.reject(error)));

/** `body` is JSON as text. `named` has more headers, of which the empty ones are left out. */
export const post = (path, body, signal, named) => request(path, { method: "POST", body, signal, named });
