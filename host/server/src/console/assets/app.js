// Signing in, choosing the view, and keeping it fresh.

import { ApiError, forgetToken, get, hasToken, setToken } from "./api.js";
import { approvalsView } from "./views/approvals.js";
import { callsPanel } from "./views/calls.js";
import { chartsPanel } from "./views/charts.js";
import { el } from "./dom.js";
import { clock } from "./format.js";
import { faultsOf, pluginsView } from "./views/plugins.js";
import { tryToolView } from "./views/try-tool.js";

const POLL_MS = 1000;
const byId = (id) => document.getElementById(id);

function activityView() {
  const panels = [chartsPanel(refresh), callsPanel(refresh)];
  return {
    element: el("section", {}, panels.map((panel) => panel.element)),
    update: (host) => Promise.all(panels.map((panel) => panel.update(host))),
  };
}

// A view stays in the page while another is shown, so a call that is being tried goes on.
let views, current;
let timer, lastAnswer;
let isRefreshing = false;
let isOutdated = false;

function showView() {
  const [name, argument] = location.hash.slice(1).split("/");
  const shown = Object.hasOwn(views, name) ? name : "activity";
  current = views[shown];
  for (const view of Object.values(views)) view.element.hidden = view !== current;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${shown}` ? "page" : null;
  current.enter?.(argument);
}

/** Drops the views, so that nothing which the token opened stays in the page. */
function signOut(message) {
  forgetToken();
  views = current = lastAnswer = undefined;
  document.querySelector("main").replaceChildren();
  document.title = "toolcell";
  byId("console").hidden = true;
  byId("sign-in").hidden = false;
  byId("sign-in-error").textContent = message;
  byId("token").focus();
}

function showTrouble(error) {
  const since = lastAnswer ? ` What you see is from ${clock(lastAnswer)}.` : "";
  byId("trouble").textContent = error ? `${error.message}${since} Trying again…` : "";
  byId("trouble").hidden = !error;
  byId("console").classList.toggle("stale", Boolean(error));
  byId("connection").textContent = error ? "Not connected" : location.host;
}

async function update() {
  const [catalog, { pending }] = await Promise.all([get("plugins"), get("approvals")]);
  if (!current) return;
  byId("waiting").textContent = pending.length || "";
  byId("faults").textContent = faultsOf(catalog) || "";
  document.title = pending.length ? `(${pending.length}) toolcell` : "toolcell";
  await current.update({ catalog, pending });
  lastAnswer = Date.now();
}

/** Refreshes run one at a time, so that an old answer never replaces a newer one. */
async function refresh() {
  isOutdated = isRefreshing;
  if (isRefreshing || !current) return;
  clearTimeout(timer);
  isRefreshing = true;
  const started = performance.now();
  try {
    await update();
    showTrouble(null);
  } catch (error) {
    if (!(error instanceof ApiError)) reportError(error);
    if (error.status !== 401) showTrouble(error);
    else if (current && !isOutdated) signOut("The host does not accept that token.");
  }
  isRefreshing = false;
  // A filter that is slow over a large audit must not keep the database busy.
  const rest = Math.min(Math.max(POLL_MS, 3 * (performance.now() - started)), 10 * POLL_MS);
  timer = setTimeout(refresh, isOutdated ? 0 : rest);
}

function navigate() {
  if (location.hash.startsWith("#token=")) {
    setToken(location.hash.slice("#token=".length));
    history.replaceState(null, "", location.pathname);
  }
  if (!hasToken()) return signOut("");
  if (!views) {
    views = { activity: activityView(), approvals: approvalsView(refresh), plugins: pluginsView(), try: tryToolView() };
    document.querySelector("main").append(...Object.values(views).map((view) => view.element));
  }
  byId("sign-in").hidden = true;
  byId("console").hidden = false;
  showView();
  refresh();
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  setToken(byId("token").value);
  byId("token").value = "";
  navigate();
});
byId("sign-out").addEventListener("click", () => signOut(""));
addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", refresh);
navigate();
