// For all the JavaScript and TypeScript in the repository. `npm run lint` runs it from the root.
import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

export default [
  { ignores: ["**/dist/", "**/target/", "bindings/js/src/wasm/", "bindings/js/test/page/built/"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.browser } },
  { files: ["bindings/js/test/**", "bench/web/**"], languageOptions: { globals: globals.node } },
  ...typescript.configs.strictTypeChecked.map((config) => ({ ...config, files: ["bindings/js/src/*.ts"] })),
  {
    files: ["bindings/js/src/*.ts"],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: { "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }] },
  },
];
