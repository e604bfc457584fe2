const js = require("@eslint/js");
const { defineConfig, globalIgnores } = require("eslint/config");
const globals = require("globals");
const typescript = require("typescript-eslint");

module.exports = defineConfig(
  globalIgnores(["**/target/"]),
  js.configs.recommended,
  { files: ["**/*.{ts,tsx,mts,cts}"], extends: [typescript.configs.recommended] },
  { ignores: ["sdk/**"], languageOptions: { globals: globals.node } },
  // A plugin has the web's globals, and none of Node's.
  { files: ["sdk/**"], languageOptions: { globals: globals["shared-node-browser"] } },
);
