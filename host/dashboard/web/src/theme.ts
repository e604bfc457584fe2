import { recall, remember } from "./storage";
import { createStore } from "./store";

type Theme = "light" | "dark";

const KEY = "ralph-theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const theme = createStore<Theme>("light");
let chosen = recall("localStorage", KEY);

export const useTheme = theme.useValue;

export function applyTheme() {
  const isDark = chosen ? chosen === "dark" : systemIsDark.matches;
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  theme.set(isDark ? "dark" : "light");
}

export function chooseTheme(next: Theme) {
  chosen = next;
  remember("localStorage", KEY, next);
  applyTheme();
}

systemIsDark.addEventListener("change", applyTheme);
