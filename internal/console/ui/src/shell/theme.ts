// The theme is the system's until the user picks the other. It is the reader's choice, so it is not in the URL.

import { iconButton } from "../parts/icons";

const key = "ringtap-theme";

export function restoreTheme(): void {
  document.documentElement.dataset.theme = localStorage.getItem(key) ?? "";
}

export function themeButton(): HTMLElement {
  return iconButton("theme", "Switch between light and dark", () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const present = localStorage.getItem(key) ?? system;
    if (present === system) {
      localStorage.setItem(key, system === "dark" ? "light" : "dark");
    } else {
      localStorage.removeItem(key);
    }
    restoreTheme();
  });
}
