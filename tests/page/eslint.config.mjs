import js from "@eslint/js";
import globals from "globals";

const MARKUP = "Text from events must never become markup; use dom.js.";

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      "eqeqeq": "error",
      "prefer-const": "error",
      "no-shadow": "error",
      "no-eval": "error",
      "max-lines-per-function": ["error", 60],
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML", "write"].map((property) => ({ property, message: MARKUP })),
      ],
    },
  },
];
