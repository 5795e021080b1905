// The least that a JavaScript plugin can be: no SDK, one tool.

const echo = {
  name: "echo",
  description: "Returns its text.",
  inputSchema: '{"type":"object","properties":{"text":{"type":"string"}},"required":["text"]}',
  inputExamples: [],
  hints: { readOnly: true, idempotent: false, destructive: false },
  extensions: [],
};

export const provider = {
  describe() {
    return { name: "echo", version: "0.1.0", description: "Echoes", tools: [echo], needs: [], extensions: [] };
  },

  /**
   * @param {string} _name
   * @param {string} input
   */
  call(_name, input) {
    return { content: [{ tag: "text", val: JSON.parse(input).text }], usage: [], extensions: [] };
  },
};
