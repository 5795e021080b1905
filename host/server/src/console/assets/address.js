// The view and its state, kept in the URL's fragment as `#view/argument?name=value`.

// The browser announces a new address some time after it has changed. This is the last one that it announced.
let announced;

export const acknowledge = () => (announced = location.hash);

export function currentPlace() {
  const [, view, argument, query] = location.hash.match(/^#?([^/?]*)\/?([^?]*)\??(.*)$/s);
  return { view, argument, params: Object.fromEntries(new URLSearchParams(query)) };
}

/** Leaves out null and undefined. An empty value stays, since that is the local caller's name. */
export const queryOf = (params) => String(new URLSearchParams(Object.entries(params).filter(([, value]) => value !== null && value !== undefined)));

export function linkTo(path, params = {}) {
  const query = queryOf(params);
  return query ? `#${path}?${query}` : `#${path}`;
}

/** The link to the present view, with some of its parameters changed. */
export function linkWith(changes) {
  const { view, argument, params } = currentPlace();
  return linkTo([view || "activity", argument].filter(Boolean).join("/"), { ...params, ...changes });
}

/** Changes with the same `group` in a row share one entry in the history, so that Back undoes a word and not a letter. */
export function change(changes, group = null) {
  const link = linkWith(changes);
  if (link === location.hash) return;
  history[group && history.state === group ? "replaceState" : "pushState"](group, "", link);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/** Makes the address say what is already shown, with no new entry in the history. A link that was just followed wins. */
export function correct(link) {
  if (location.hash !== announced) return;
  history.replaceState(null, "", link);
  acknowledge();
}
