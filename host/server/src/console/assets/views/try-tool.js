// Trying a tool through a form made from its schema.

import { correct, linkTo } from "../address.js";
import { getExactly, orNull, post } from "../api.js";
import { code, el, empty, exact, facts, fill, heading, literal, notice, onChange, option, part, pill, reveal } from "../dom.js";
import { outcome } from "../format.js";
import { editor } from "../parts/editor.js";
import { receiptParts } from "../parts/receipt.js";

function block(content) {
  switch (content.type) {
    case "text":
      return el("pre", {}, content.text);
    case "image":
      return el("img", { src: `data:${content.source.media_type};base64,${content.source.data}`, alt: "The tool's image" });
    case "search_result":
      return el("pre", {}, [content.title, content.source, ...content.content.map((passage) => passage.text)].join("\n"));
    default:
      return el("p", { class: "muted" }, `A ${content.type}, which the console does not show.`);
  }
}

const result = ({ content, structured, receipt, conversation }) => [
  content.map(block),
  structured && part("Structured output", exact(structured)),
  receiptParts(receipt),
  facts([["Conversation", el("a", { href: linkTo("conversations", { call_id: receipt.call_id }) }, literal(conversation))]]),
];

function absence(name, { loading }) {
  if (!name) return empty("No tools", "No plugin has loaded.");
  const why = loading.length > 0 ? "Its plugin may still be loading." : "A reload may have removed it. What you typed is kept in case it comes back.";
  return notice("warn", ["The host has no tool ", literal(name), " now"], why);
}

export function tryToolView() {
  let wanted, shown, running;
  // Each tool's form is kept, so that looking at another tool loses nothing.
  const forms = new Map();
  const picker = el("select", { id: "tool", onchange: () => (location.hash = linkTo(`try/${picker.value}`)) });
  const body = el("div", { class: "stack" });
  const user = el("input", { id: "as-user", placeholder: "No user" });
  const conversation = el("input", { id: "in-conversation", placeholder: "The user's own" });
  const run = el("button", { class: "primary", disabled: true }, "Run");
  const cancel = el("button", { type: "button", hidden: true, onclick: () => running.abort() });
  const output = el("div", { class: "card receipt", role: "region", "aria-label": "Result", "aria-live": "polite" },
    empty("Nothing has run yet", "The call is real. It runs as the local caller, and is approved and recorded like any other."));
  const offer = onChange((names) => fill(picker, names.map((name) => option(name))));
  const drawAbsence = onChange((absent) => absent && fill(body, absence(...absent)));

  /** Run waits for the chosen tool's form, or it would call the tool that was chosen before. */
  function showButtons() {
    run.disabled = Boolean(running) || !shown || shown.tool.name !== wanted;
    cancel.hidden = !running;
  }

  function showOutput(name, state, ...content) {
    fill(output, el("div", { class: "title" }, el("h2", {}, "Result of ", code(name)), state), content);
    reveal(output);
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (run.disabled) return;
    const { tool: { name, needs_approval }, input } = shown;
    running = new AbortController();
    cancel.textContent = `Cancel ${name}`;
    showButtons();
    const approvals = el("a", { href: "#approvals" }, "Approvals");
    showOutput(name, pill("plain", "not yet"), needs_approval
      ? empty("Waiting for approval", "Decide under ", approvals, ", then come back.")
      : empty("Running…", "If a flow rule holds it, it waits under ", approvals, "."));
    const named = { "toolcell-user": user.value, "toolcell-conversation": conversation.value };
    try {
      const reply = await post(`tools/${name}`, input.read(), running.signal, named);
      showOutput(name, outcome(reply.error?.code ?? "ok"), result(reply));
    } catch (error) {
      showOutput(name, null, running.signal.aborted ? empty("Cancelled", "What it had done by then stays done.") : empty("No result", error.message));
    }
    running = undefined;
    showButtons();
  }

  /** A form is made again only when its tool has changed, and then starts from what was typed. */
  function formFor(tool) {
    const [kept, version] = [forms.get(tool.name), JSON.stringify(tool)];
    if (kept?.version !== version) forms.set(tool.name, { tool, version, input: editor(tool, kept?.input.draft()) });
    return forms.get(tool.name);
  }

  async function update({ catalog }) {
    const names = catalog.plugins.flatMap(({ tools }) => tools.map(({ name }) => name));
    if (!wanted && names.length > 0 && !element.hidden) enter({ argument: names[0] });
    const asked = wanted;
    const tool = names.includes(asked) && (await orNull(getExactly(`tools/${asked}`)));
    if (asked !== wanted) return;
    offer(!asked || names.includes(asked) ? names : [asked, ...names]);
    if (picker.value !== asked) picker.value = asked;
    const form = tool ? formFor(tool) : undefined;
    if (form && form !== shown) fill(body, el("p", { class: "description" }, tool.description), form.input.elements);
    drawAbsence(!form && [asked, { loading: catalog.loading }]);
    shown = form;
    showButtons();
  }

  /** The address always names the tool, so that no reload of the page or of the config swaps it for another. */
  function enter({ argument }) {
    wanted = argument || wanted;
    if (wanted) correct(linkTo(`try/${wanted}`));
    showButtons();
  }

  const field = (label, control) => el("div", { class: "field" }, el("label", { for: control.id }, label), control);
  const form = el("form", { class: "card stack", onsubmit },
    field("Tool", picker),
    body,
    el("div", { class: "pair" }, field("As user", user), field("In conversation", conversation)),
    el("div", { class: "actions" }, run, cancel));
  const element = el("section", {}, heading("Try a tool"), el("div", { class: "try-tool" }, form, output));
  return { element, update, enter };
}
