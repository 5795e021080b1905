import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

export default [
  { ignores: ["**/.toolcell-build/", "**/.toolcell-sdk/", "**/dist/"] },
  js.configs.recommended,
  ...typescript.configs.recommended,
  { files: ["**/*.mjs"], languageOptions: { globals: globals.node } },
  {
    files: ["**/*.ts"],
    rules: { "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }] },
  },
  { rules: { eqeqeq: "error" } },
];
