// Light or dark: the system's choice, until the user makes another.

const system = matchMedia("(prefers-color-scheme: dark)");

/** Sends `change` when the colours have changed. */
export const theme = new EventTarget();

export const isDark = () => (localStorage.getItem("theme") ?? (system.matches ? "dark" : "light")) === "dark";

export function toggleTheme() {
  if (isDark() === system.matches) localStorage.setItem("theme", isDark() ? "light" : "dark");
  else localStorage.removeItem("theme");
  apply();
}

/** A colour of the style sheet, for a canvas. @param {string} name */
export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

function apply() {
  document.documentElement.dataset.theme = isDark() ? "dark" : "light";
  theme.dispatchEvent(new Event("change"));
}

system.addEventListener("change", apply);
apply();
