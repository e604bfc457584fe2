import { recall, remember } from "../storage";

const KEY = "ralph-token";
let token = recall("sessionStorage", KEY);

export const currentToken = () => token;

export function keepToken(value: string) {
  // Anything else cannot go in a header, and would fail every request.
  token = /^[!-~]+$/.test(value) ? value : "";
  remember("sessionStorage", KEY, token);
}

/** So that it stays out of the history, bookmarks and shared links. */
export function takeTokenFromAddress() {
  const value = new URLSearchParams(location.search).get("token");
  if (value === null) return;
  keepToken(value);
  history.replaceState(null, "", location.pathname + location.hash);
}
