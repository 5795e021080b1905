// Trying a tool through a form made from its schema.

import { getExactly, post } from "../api.js";
import { el, empty, exact, facts, fill, literal, onChange, option } from "../dom.js";
import { fieldsFor, jsonBox } from "../fields.js";
import { outcome } from "../format.js";
import { part, receiptParts } from "../receipt.js";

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

const result = ({ content, structured, error, receipt, conversation }) => [
  el("div", { class: "title" }, el("h2", {}, "Result"), outcome(error?.code ?? "ok")),
  content.map(block),
  structured && part("Structured output", exact(structured)),
  receiptParts(receipt),
  facts([["Conversation", literal(conversation)]]),
];

/** The fields, and the same input as JSON for what they cannot express. */
function editor({ input_schema, input_examples }) {
  const fields = fieldsFor(input_schema);
  const placeholder = JSON.stringify(input_examples[0] ?? {}, null, 2);
  const json = jsonBox({ rows: 6, placeholder, "aria-label": "Input as JSON" });
  const [asFields, asJson] = [el("fieldset", {}, fields?.elements), el("fieldset", {}, json.control)];
  const toggle = el("input", { type: "checkbox", checked: !fields, disabled: !fields, onchange: show });
  function show() {
    if (fields && toggle.checked) json.control.value = fields.read();
    json.control.dispatchEvent(new Event("input"));
    asFields.hidden = asFields.disabled = toggle.checked;
    asJson.hidden = asJson.disabled = !toggle.checked;
  }
  show();
  return {
    elements: [
      asFields,
      asJson,
      el("label", {}, toggle, "Edit as JSON"),
      el("details", {}, el("summary", {}, "Schema"), el("pre", {}, JSON.stringify(input_schema, null, 2))),
    ],
    read: () => (toggle.checked ? (json.read() ?? "{}") : fields.read()),
  };
}

export function tryToolView() {
  let wanted, loaded, tool, input, running;
  const picker = el("select", { id: "tool", onchange: () => (location.hash = `#try/${picker.value}`) });
  const body = el("div", { class: "stack" });
  const user = el("input", { id: "as-user", placeholder: "No user" });
  const conversation = el("input", { id: "in-conversation", placeholder: "The user's own" });
  const run = el("button", { class: "primary", disabled: true }, "Run");
  const cancel = el("button", { type: "button", hidden: true, onclick: () => running.abort() }, "Cancel");
  const output = el("div", { class: "card receipt", role: "region", "aria-label": "Result", "aria-live": "polite" },
    empty("Nothing has run yet", "The call is real. It runs as the local caller, and is approved and recorded like any other."));
  const offer = onChange((names) => fill(picker, names.map((name) => option(name))));

  async function onsubmit(event) {
    event.preventDefault();
    if (running) return;
    running = new AbortController();
    cancel.hidden = false;
    const approvals = el("a", { href: "#approvals" }, "Approvals");
    fill(output, tool.needs_approval
      ? empty("Waiting for approval", "Decide under ", approvals, ", then come back.")
      : empty("Running…", "If a flow rule holds it, it waits under ", approvals, "."));
    const named = { "toolcell-user": user.value, "toolcell-conversation": conversation.value };
    try {
      fill(output, result(await post(`tools/${tool.name}`, input.read(), running.signal, named)));
    } catch (error) {
      fill(output, running.signal.aborted ? empty("Cancelled", "What it had done by then stays done.") : empty("No result", error.message));
    }
    running = undefined;
    cancel.hidden = true;
  }

  async function update({ catalog }) {
    const tools = catalog.plugins.flatMap(({ tools, digest }) => tools.map((tool) => ({ ...tool, digest })));
    const chosen = tools.find(({ name }) => name === wanted) ?? tools[0];
    offer(tools.map(({ name }) => name));
    picker.value = chosen?.name;
    // The form is made again only for another tool, or another version of it.
    const version = JSON.stringify(chosen ?? null);
    if (version === loaded) return;
    run.disabled = true;
    loaded = undefined;
    tool = chosen && (await getExactly(`tools/${chosen.name}`));
    input = tool && editor(tool);
    fill(body, tool ? [el("p", { class: "description" }, tool.description), input.elements] : empty("No tools", "No plugin has loaded."));
    loaded = version;
    run.disabled = !tool;
  }

  /** The Run button waits for the new form, or it would call the tool that was chosen before. */
  function enter(name = wanted) {
    if (name === wanted) return;
    wanted = name;
    if (name === tool?.name) return;
    loaded = undefined;
    run.disabled = true;
  }

  const field = (label, control) => el("div", { class: "field" }, el("label", { for: control.id }, label), control);
  const form = el("form", { class: "card stack", onsubmit },
    field("Tool", picker),
    body,
    el("div", { class: "pair" }, field("As user", user), field("In conversation", conversation)),
    el("div", { class: "actions" }, run, cancel));
  const heading = el("div", { class: "heading" }, el("h1", {}, "Try a tool"));
  return { element: el("section", {}, heading, el("div", { class: "try-tool" }, form, output)), update, enter };
}
