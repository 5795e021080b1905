// An OpenID provider on `oidc-provider`. It registers clients, and signs in whoever asks as the current `account`.
//
// A test steers it with `POST /control`, whose JSON object may hold:
// - `account`, and `ttl`: the seconds for which new access tokens last
// - `rotate`: true, to sign with a new key and withdraw the old one
// - `down`: true, to answer everything else with 503
// - `delay`: the milliseconds that the token endpoint takes
// - `browse`: a sign-in's address, which it follows as a browser would. `returned` is where that ends
// - `mint`: `claims` and a `header` for a `token` of the test's own making. `forge` signs it with a stranger's key
//
// The answer also tells the `grants` that it gave, the `errors` of those that it refused, every token that it has
// `issued`, and how often its keys were fetched.

import { createHmac, createPublicKey, generateKeyPairSync, randomUUID, sign } from "node:crypto";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";

import Provider from "oidc-provider";

type Mint = { claims: object; header?: { alg?: string }; forge?: boolean };

const newKey = () => ({ kid: randomUUID(), ...generateKeyPairSync("rsa", { modulusLength: 2048 }) });
const settings = { account: "user-1", ttl: 600, down: false, delay: 0 };
const seen = { grants: [] as string[], errors: [] as string[], issued: [] as string[], key_fetches: 0 };
const service = { client_secret: "secret-of-the-service", redirect_uris: [], response_types: [] };
let key = newKey();
let provider: Provider;
let issuer: string;

function newProvider(): Provider {
  const made = new Provider(issuer, {
    jwks: { keys: [{ ...key.privateKey.export({ format: "jwk" }), kid: key.kid, alg: "RS256" }] },
    cookies: { keys: ["signs-the-cookies"] },
    scopes: ["openid", "offline_access", "tools"],
    clients: [
      { ...service, client_id: "service", grant_types: ["client_credentials"] },
      {
        client_id: "registered",
        client_secret: "secret-of-the-registered-client",
        application_type: "native",
        redirect_uris: ["http://127.0.0.1/callback"],
        grant_types: ["authorization_code", "refresh_token"],
      },
    ],
    features: {
      devInteractions: { enabled: false },
      clientCredentials: { enabled: true },
      registration: { enabled: true },
      resourceIndicators: {
        defaultResource: () => "urn:api",
        getResourceServerInfo: (_context, audience) => ({ audience, scope: "tools", accessTokenFormat: "jwt" }),
      },
    },
    findAccount: (_context, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    extraTokenClaims: () => ({ groups: ["staff"] }),
    issueRefreshToken: (_context, client) => client.grantTypeAllowed("refresh_token"),
    // A refresh token that is used twice ends its whole grant.
    rotateRefreshToken: true,
    ttl: {
      AccessToken: () => settings.ttl,
      ClientCredentials: () => settings.ttl,
      ...Object.fromEntries(["Grant", "Interaction", "RefreshToken", "Session"].map((kind) => [kind, 3600])),
    },
  });
  made.on("grant.success", (context) => {
    seen.grants.push(context.oidc.params.grant_type);
    seen.issued.push(...[context.body.access_token, context.body.refresh_token].filter(Boolean));
  });
  made.on("grant.error", (_context, error) => seen.errors.push(error.error));
  return made;
}

async function consent(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId: settings.account, clientId: params.client_id });
  grant.addOIDCScope(params.scope ?? "openid");
  grant.addResourceScope(params.resource ?? "urn:api", "tools");
  const result = { login: { accountId: settings.account }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
}

async function browse(address: string): Promise<string> {
  const cookies = new Map<string, string>();
  while (new URL(address).origin === issuer) {
    const response = await fetch(address, { redirect: "manual", headers: { cookie: [...cookies.values()].join("; ") } });
    response.headers.getSetCookie().forEach((cookie) => cookies.set(cookie.split("=")[0], cookie.split(";")[0]));
    if (!response.headers.has("location")) throw new Error(await response.text());
    address = new URL(response.headers.get("location")!, address).href;
  }
  return address;
}

function mint({ claims, header, forge }: Mint): string {
  const head = { alg: "RS256", kid: key.kid, ...header };
  const body = { iss: issuer, exp: Math.floor(Date.now() / 1000) + 600, ...claims };
  const withoutNulls = (_name: string, value: unknown) => value ?? undefined;
  const text = [head, body].map((part) => Buffer.from(JSON.stringify(part, withoutNulls)).toString("base64url")).join(".");
  const publicKey = createPublicKey(key.privateKey).export({ format: "pem", type: "spki" });
  const signatures: Record<string, () => Buffer> = {
    none: () => Buffer.alloc(0),
    HS256: () => createHmac("sha256", publicKey).update(text).digest(),
    RS256: () => sign("sha256", Buffer.from(text), (forge ? newKey() : key).privateKey),
    RS512: () => sign("sha512", Buffer.from(text), key.privateKey),
  };
  return `${text}.${signatures[head.alg]().toString("base64url")}`;
}

async function control(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const asked = (await json(request)) as { rotate?: boolean; browse?: string; mint?: Mint };
  Object.assign(settings, asked);
  if (asked.rotate) {
    key = newKey();
    provider = newProvider();
  }
  const returned = asked.browse && (await browse(asked.browse));
  response.end(JSON.stringify({ ...seen, returned, token: asked.mint && mint(asked.mint) }));
}

async function route(request: IncomingMessage, response: ServerResponse): Promise<void> {
  if (request.url === "/control") return control(request, response);
  if (settings.down) return void response.writeHead(503).end();
  if (request.url?.startsWith("/interaction/")) return consent(request, response);
  if (request.url === "/jwks") seen.key_fetches += 1;
  if (request.url === "/token") await setTimeout(settings.delay);
  return provider.callback()(request, response);
}

const listener = createServer((request, response) => {
  route(request, response).catch((error) => {
    console.error(error);
    response.destroy();
  });
});
// The first line of the output is the port, so the library's notices go elsewhere.
console.info = console.warn = () => {};
listener.listen(0, "127.0.0.1", () => {
  const { port } = listener.address() as AddressInfo;
  issuer = `http://127.0.0.1:${port}`;
  provider = newProvider();
  console.log(port);
});
process.stdin.on("end", () => process.exit(0)).resume();
