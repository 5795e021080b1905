// Chromium on the console of the host that a Rust test has started.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname } from "node:path";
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
    // The zone is not UTC, so that a time which is not converted shows.
    const context = await browser.newContext({ viewport: { width: 1280, height: 900 }, timezoneId: "Asia/Kolkata" });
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

export const receipt = (page) => page.getByRole("complementary", { name: "Receipt" });

export const rowsOf = (page, table) => page.getByRole("table", { name: table }).locator("tbody tr");

export const hasCount = (locator, count) => until(async () => (await locator.count()) === count);

/** Opens the page's address in a new tab, as someone does who was sent the link and has yet to sign in. */
export async function share(page) {
  assert.doesNotMatch(page.url(), /token/);
  const other = await page.context().newPage();
  other.setDefaultTimeout(PATIENCE_MS);
  await other.goto(page.url());
  await other.getByLabel("Operator's token").fill(link);
  await button(other, "Sign in").click();
  return other;
}

/** Whether all of it is in the window, with nothing on top of it. */
export const isInView = (locator) =>
  locator.evaluate((element) => {
    const { left, top, right, bottom } = element.getBoundingClientRect();
    return top >= 0 && bottom <= innerHeight && element.contains(document.elementFromPoint((left + right) / 2, (top + bottom) / 2));
  });

/** Fails if anything is cut off, or needs scrolling sideways, in a wide window or on a phone. */
export async function assertFits(page) {
  const before = page.viewportSize();
  for (const width of [1280, 1000, 760, 390]) {
    await page.setViewportSize({ width, height: 800 });
    const clipped = await page.evaluate(() => {
      const sticksOut = (element) => {
        const [own, frame] = [element, element.parentElement.closest(".card") ?? document.body].map((it) => it.getBoundingClientRect());
        const hasHiddenText = !element.matches("input, select, svg, svg *") && element.clientWidth > 0 && element.scrollWidth > element.clientWidth + 1;
        return own.width > 0 && (own.left < frame.left || own.right > frame.right + 1 || hasHiddenText);
      };
      const shown = [...document.querySelectorAll("body *")].filter((element) => element.checkVisibility());
      return shown.filter(sticksOut).map((element) => `${element.localName}.${element.className}: ${element.textContent.slice(0, 40)}`);
    });
    assert.deepEqual(clipped, [], `at ${width} px`);
  }
  await page.setViewportSize(before);
}

/** Replaces the config in one step, so that the host never reads half of it. */
export function editConfig(edit) {
  writeFileSync(`${process.env.CONFIG}.new`, edit(readFileSync(process.env.CONFIG, "utf8")));
  renameSync(`${process.env.CONFIG}.new`, process.env.CONFIG);
}

export const site = dirname(process.env.CONFIG);

export const toolcell = (...words) => execFileSync(process.env.TOOLCELL, words, { cwd: site, encoding: "utf8", stdio: "pipe" }).trim();

/** A server on a free loopback port, which gives `text` to every request. */
export async function mockServer(text) {
  const received = [];
  const server = createServer((request, response) => {
    received.push(request.url);
    response.setHeader("content-type", "text/plain").end(text);
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return { url: `http://127.0.0.1:${server.address().port}`, received };
}

/** A control among the filters of the view that is shown. */
export const filter = (page, label) => page.getByRole("search").getByLabel(label);
