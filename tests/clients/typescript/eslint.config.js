import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

export default [
  js.configs.recommended,
  ...typescript.configs.recommended,
  { files: ["host/server/src/console/**/*.js"], languageOptions: { globals: globals.browser } },
];
