// A tool's input as fields, or as JSON for what they cannot express. Neither switch loses what was typed.

import { el, fill } from "../dom.js";
import { parseExactly } from "../json.js";
import { fieldsFor, holds, jsonBox } from "./fields.js";

/** `draft` is JSON text to start from. */
export function editor({ input_schema, input_examples }, draft) {
  let fields = fieldsFor(input_schema);
  const placeholder = JSON.stringify(input_examples[0] ?? {}, null, 2);
  const json = jsonBox({ rows: 6, placeholder, "aria-label": "Input as JSON" }, draft);
  const [asFields, asJson] = [el("fieldset", {}, fields?.elements), el("fieldset", {}, json.control)];
  const problem = el("p", { class: "error", role: "alert" });
  const toggle = el("input", { type: "checkbox", disabled: !fields, onchange });

  /** Puts the JSON into the fields. If they cannot hold all of it, it leaves them alone and returns why. */
  function takeJson() {
    const text = json.read() ?? "{}";
    if (text === fields.read()) return null;
    let value;
    try {
      value = parseExactly(text);
    } catch {
      return "This is not valid JSON, so it cannot go into the fields.";
    }
    const filled = fieldsFor(input_schema, value);
    if (!holds(filled.read(), value)) return "The fields cannot hold all of this input, so it stays as JSON.";
    fields = filled;
    fill(asFields, fields.elements);
    return null;
  }

  function show(isJson, why) {
    toggle.checked = asFields.hidden = asFields.disabled = isJson;
    asJson.hidden = asJson.disabled = !isJson;
    fill(problem, why).hidden = !why;
    json.control.dispatchEvent(new Event("input"));
  }

  function onchange() {
    if (toggle.checked) json.control.value = fields.read();
    const why = !toggle.checked && takeJson();
    show(toggle.checked || Boolean(why), why);
  }

  show(!fields || Boolean(draft && takeJson()));
  return {
    elements: [
      asFields,
      asJson,
      problem,
      el("label", {}, toggle, "Edit as JSON"),
      el("details", {}, el("summary", {}, "Schema"), el("pre", {}, JSON.stringify(input_schema, null, 2))),
    ],
    read: () => (toggle.checked ? (json.read() ?? "{}") : fields.read()),
    draft: () => (toggle.checked ? json.read() : fields.isFilled() ? fields.read() : undefined),
  };
}
