import js from "@eslint/js";

export default [
  js.configs.recommended,
  {
    languageOptions: { sourceType: "script" },
    rules: {
      "no-undef": "off", // tsc knows the browser's names, and those of a page's other scripts
      "no-unused-vars": ["error", { vars: "local" }],
      "no-var": "error",
      "prefer-const": "error",
      eqeqeq: "error",
    },
  },
  { files: ["tinygrad_rnn/lm/*.js", "browser/site/*js"], languageOptions: { sourceType: "module" } },
];
