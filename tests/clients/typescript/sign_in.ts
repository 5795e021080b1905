// The official MCP client signs in to MCP_URL, calls TOOL with INPUT, and prints the result. ISSUER stands in for its browser.

import { type OAuthClientProvider, UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { OAuthClientInformationMixed, OAuthTokens } from "@modelcontextprotocol/sdk/shared/auth.js";

const { MCP_URL, ISSUER, TOOL, INPUT } = process.env as Record<string, string>;
const redirectUrl = "http://127.0.0.1:9/callback";
const kept: { client?: OAuthClientInformationMixed; tokens?: OAuthTokens; verifier?: string; code?: string } = {};

const authProvider: OAuthClientProvider = {
  redirectUrl,
  clientMetadata: { redirect_uris: [redirectUrl], token_endpoint_auth_method: "none" },
  clientInformation: () => kept.client,
  saveClientInformation: (client) => void (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => void (kept.tokens = tokens),
  codeVerifier: () => kept.verifier!,
  saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
  async redirectToAuthorization(url) {
    const answer = await fetch(`${ISSUER}/control`, { method: "POST", body: JSON.stringify({ browse: url }) });
    kept.code = new URL((await answer.json()).returned).searchParams.get("code")!;
  },
};

const transport = () => new StreamableHTTPClientTransport(new URL(MCP_URL), { authProvider });
const [client, first] = [new Client({ name: "test", version: "1" }), transport()];
const refusal = await client.connect(first).catch((error) => error);
if (!(refusal instanceof UnauthorizedError)) throw refusal ?? new Error("The host asked for no sign-in.");
await first.finishAuth(kept.code!);
await client.connect(transport());
console.log(JSON.stringify(await client.callTool({ name: TOOL, arguments: JSON.parse(INPUT) })));
await client.close();
