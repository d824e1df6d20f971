import js from "@eslint/js";
import globals from "globals";

const markupSinks = ["innerHTML", "outerHTML", "insertAdjacentHTML", "srcdoc"];

export default [
  { ignores: ["src/dashboard/web/vendor/"] },
  js.configs.recommended,
  { rules: { eqeqeq: ["error", "smart"], "prefer-const": "error", "no-shadow": "error" } },
  {
    files: ["src/dashboard/**/*.js"],
    languageOptions: { globals: globals.browser },
    rules: {
      "no-restricted-properties": [
        "error",
        ...markupSinks.map((property) => ({ property, message: "Build elements with h()." })),
      ],
    },
  },
  // They run in Node.js, and hand some functions to the browser.
  {
    files: ["tests/**/*.js", "benches/**/*.js"],
    languageOptions: { globals: { ...globals.node, ...globals.browser } },
  },
];
