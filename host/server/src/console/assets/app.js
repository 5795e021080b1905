// Signing in, choosing the view, and keeping it fresh.

import { acknowledge, correct, currentPlace } from "./address.js";
import { ApiError, forgetToken, get, hasToken, setToken } from "./api.js";
import { el } from "./dom.js";
import { clock } from "./format.js";
import { approvalsView } from "./views/approvals.js";
import { bridgesView } from "./views/bridges.js";
import { callsPanel } from "./views/calls.js";
import { chartsPanel } from "./views/charts.js";
import { conversationsView } from "./views/conversations.js";
import { faultsOf, pluginsView } from "./views/plugins.js";
import { spendingView } from "./views/spending.js";
import { storyView } from "./views/story.js";
import { tryToolView } from "./views/try-tool.js";

const POLL_MS = 1000;
const byId = (id) => document.getElementById(id);

function activityView() {
  const panels = [chartsPanel(), callsPanel(refresh)];
  return {
    element: el("section", {}, panels.map((panel) => panel.element)),
    enter: (place) => panels.forEach((panel) => panel.enter(place)),
    update: (host) => Promise.all(panels.map((panel) => panel.update(host))),
  };
}

/** A view has an `element`, an `update` for each poll, and maybe an `enter` for each change of the address. */
const makeViews = () => ({
  activity: activityView(),
  conversations: conversationsView(),
  conversation: storyView(),
  approvals: approvalsView(refresh),
  plugins: pluginsView(),
  bridges: bridgesView(refresh),
  spending: spendingView(),
  try: tryToolView(),
});

// A view stays in the page while another is shown, so a call that is being tried goes on.
let views, current;
let timer, lastAnswer;
let isRefreshing = false;
let isOutdated = false;

function showView() {
  if (!Object.hasOwn(views, currentPlace().view) && location.hash) correct(location.pathname);
  const place = currentPlace();
  const name = place.view || "activity";
  if (current !== views[name]) scrollTo(0, 0);
  current = views[name];
  for (const view of Object.values(views)) view.element.hidden = view !== current;
  const tab = name === "conversation" ? "#conversations" : `#${name}`;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === tab ? "page" : null;
  current.enter?.(place);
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
  const [catalog, { pending, awaited }] = await Promise.all([get("plugins"), get("approvals")]);
  if (!current) return;
  byId("waiting").textContent = pending.length || "";
  byId("faults").textContent = faultsOf(catalog) || "";
  document.title = pending.length ? `(${pending.length}) toolcell` : "toolcell";
  await current.update({ catalog, pending, awaited });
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

function navigate(event) {
  acknowledge();
  if (location.hash.startsWith("#token=")) {
    setToken(location.hash);
    // Someone who follows a shared link, and then the link with the token, wants the first one's view.
    const earlier = event?.oldURL ? new URL(event.oldURL).hash : "";
    correct(location.pathname + (earlier.startsWith("#token=") ? "" : earlier));
  }
  if (!hasToken()) return signOut("");
  if (!views) {
    views = makeViews();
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
