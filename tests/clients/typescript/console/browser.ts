// Chromium on the console of the host that a Rust test has started.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { chromium } from "playwright-core";

/** As `serve` printed it. */
export const link = process.env.CONSOLE_LINK;
export const origin = new URL(link).origin;

/** Only a guard against hanging. */
const PATIENCE_MS = 120_000;

const executablePath = execFileSync("sh", ["-c", "command -v chromium || true"], { encoding: "utf8" }).trim();
assert.ok(executablePath, "this test needs the package chromium, which `make deps` installs");
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
after(() => browser.close());

/** A test in a new profile. It fails on a script error, a dialog, a breach of the CSP or an outside request. */
export function inBrowser(name, body) {
  test(name, async () => {
    const context = await browser.newContext({ viewport: { width: 1280, height: 900 } });
    const [page, faults] = [await context.newPage(), []];
    page.setDefaultTimeout(PATIENCE_MS);
    await page.exposeFunction("breach", (directive) => faults.push(`breach of ${directive}`));
    await page.addInitScript("addEventListener('securitypolicyviolation', (event) => breach(event.violatedDirective))");
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("dialog", (dialog) => faults.push(`dialog: ${dialog.message()}`) && dialog.dismiss());
    page.on("request", (request) => {
      if (![`${origin}/`, "data:"].some((start) => request.url().startsWith(start))) faults.push(request.url());
    });
    try {
      await body(page, faults);
    } finally {
      await context.close();
      assert.deepEqual(faults, []);
    }
  });
}

export const go = (page, view) => page.getByRole("navigation").getByRole("link", { name: view }).click();

export async function open(page, view) {
  await page.goto(link);
  await go(page, view);
}

export const button = (scope, name) => scope.getByRole("button", { name, exact: true });

/** Waits until `text` is shown in `scope`. */
export const see = (scope, text) => scope.getByText(text).filter({ visible: true }).first().waitFor();

export async function until(isSo) {
  for (const deadline = Date.now() + PATIENCE_MS; !(await isSo()); await sleep(50)) assert.ok(Date.now() < deadline, String(isSo));
}

/** As an agent. `input` may be JSON as text, and `named` has more headers. */
export async function call(tool, input, named = {}) {
  const body = typeof input === "string" ? input : JSON.stringify(input);
  const headers = { "x-api-key": process.env.CALLER_KEY, ...named };
  return (await fetch(`${origin}/v1/tools/${tool}`, { method: "POST", headers, body })).json();
}

export const approval = (page, text) => page.getByRole("article", { name: /^Approval/ }).filter({ hasText: text });

export async function pick(page, tool) {
  const described = page.waitForResponse(`${origin}/admin/tools/${tool}`);
  await page.evaluate((hash) => (location.hash = hash), `#try/${tool}`);
  await described;
  await button(page, "Run").click({ trial: true });
}

export const result = (page) => page.getByRole("region", { name: "Result" });
