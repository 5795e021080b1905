// Requests to /admin. The token is kept for this tab only, and goes in a header.

const KEY = "toolcell-token";
const PATIENCE_MS = 15_000;

export const hasToken = () => sessionStorage.getItem(KEY) !== null;

/** Takes the token, or the whole link that holds it. */
export function setToken(text) {
  const token = text.trim().replace(/^(https?:\/\/[^#]*)?#token=/, "");
  // A header takes only ASCII. Other characters are replaced, and the host then refuses the token as wrong.
  sessionStorage.setItem(KEY, token.replace(/[^!-~]/g, "?"));
}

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

/** Gives null for a 404. It does so for a 400 too, since an id from a mistyped link names nothing either. */
export const orNull = (reply) => reply.catch((error) => ([400, 404].includes(error.status) ? null : Promise.reject(error)));

export const find = (path) => orNull(get(path));

/** Gives `{problem}` if the host refuses the filters in `path`. */
export const search = (path) => get(path).catch((error) => (error.status === 400 ? { problem: error.message } : Promise.reject(error)));

/** Makes a `get` for a costly route. It repeats the last answer until that is `ms` old. */
export function seldom(path, ms) {
  let answer, answeredAt = -Infinity;
  return async () => {
    if (performance.now() - answeredAt < ms) return answer;
    answer = await get(path);
    answeredAt = performance.now();
    return answer;
  };
}

/** `body` is JSON as text. `named` has more headers, of which the empty ones are left out. */
export const post = (path, body, signal, named) => request(path, { method: "POST", body, signal, named });
