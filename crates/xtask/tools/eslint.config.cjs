const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  js.configs.recommended,
  { files: ["crates/proxy/web/**"], languageOptions: { globals: globals.browser } },
  { ignores: ["crates/proxy/web/**"], languageOptions: { globals: globals.node } },
  // These also hold functions that run in the page.
  { files: ["crates/cli/tests/web/**"], languageOptions: { globals: globals.browser } },
];
