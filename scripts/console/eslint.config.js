import js from "@eslint/js";
import globals from "globals";

const MARKUP = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "srcdoc"];

export default [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "prefer-const": "error", "no-eval": "error" } },
  {
    files: ["crates/console/page/*.js"],
    languageOptions: { globals: { ...globals.browser, ace: "readonly", uPlot: "readonly" } },
    rules: {
      "no-restricted-properties": [
        "error",
        ...MARKUP.map((property) => ({ property, message: "Data must stay text: use element()." })),
      ],
    },
  },
  { files: ["scripts/console/*.js"], languageOptions: { globals: globals.node } },
];
