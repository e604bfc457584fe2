import type { RunRow, Spend } from "./api-types";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const dollars = new Intl.NumberFormat("en", { style: "currency", currency: "USD" });
const time = new Intl.DateTimeFormat(undefined, { hour: "2-digit", minute: "2-digit" });
const day = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

const fullDay = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

export const number = (value: number) => value.toLocaleString("en");
export const shortNumber = (value: number) => compact.format(value);
export const count = (n: number, one: string, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;
export const capital = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);
export const shortCommit = (id: string) => id.slice(0, 7);
export const usd = (value: number) => (value > 0 && value < 0.005 ? "<$0.01" : dollars.format(value));

/** A cost that nobody reported is unknown, which is not zero. */
export function cost(spend: Spend): string {
  if (spend.cost_usd === null) return "Unknown";
  return `${spend.is_estimate ? "~" : ""}${usd(spend.cost_usd)}${spend.is_partial ? "+" : ""}`;
}

/** What the marks in `cost` mean. */
export function costCaveat(spend: Spend): string | null {
  if (spend.cost_usd === null) return "No agent reported a cost.";
  const caveats = [
    spend.is_estimate && "Estimated from a table of prices.",
    spend.is_partial && "Not every attempt has reported its cost.",
  ];
  return caveats.filter(Boolean).join(" ") || null;
}

export const tokens = (spend: Spend) => (spend.tokens === null ? "Unknown" : shortNumber(spend.tokens));

/** Another tool's run may have made commits that it did not record. */
export const commits = (run: RunRow) =>
  run.kind === "imported" && run.commits === 0 ? "Unknown" : number(run.commits);

export function duration(ms: number): string {
  if (ms === 0) return "0s";
  if (ms < 1000) return `${Math.max(0, Math.round(ms))}ms`;
  if (ms < 10_000) return `${Math.floor(ms / 100) / 10}s`;
  const seconds = Math.floor(ms / 1000);
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
  const both = (large: string, small: number, unit: string) => (small ? `${large} ${small}${unit}` : large);
  if (minutes === 0) return `${seconds}s`;
  if (hours === 0) return both(`${minutes}m`, seconds % 60, "s");
  if (hours < 48) return both(`${hours}h`, minutes % 60, "m");
  return both(`${Math.floor(hours / 24)}d`, hours % 24, "h");
}

/** With the day, unless that is today. */
export function clock(at: string | number): string {
  const date = new Date(at);
  if (Number.isNaN(date.getTime())) return String(at);
  const isToday = date.toDateString() === new Date().toDateString();
  const isThisYear = date.getFullYear() === new Date().getFullYear();
  return isToday ? time.format(date) : `${(isThisYear ? day : fullDay).format(date)}, ${time.format(date)}`;
}

export function ago(at: string, now: number): string {
  const minutes = Math.floor((now - Date.parse(at)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 48 * 60) return `${count(Math.floor(minutes / 60), "hour")} ago`;
  const days = Math.floor(minutes / (24 * 60));
  return days <= 30 ? `${days} days ago` : fullDay.format(Date.parse(at));
}

export function bytes(size: number): string {
  if (size < 1000) return `${size} B`;
  if (size < 1e6) return `${(size / 1e3).toFixed(1)} kB`;
  return size < 1e9 ? `${(size / 1e6).toFixed(1)} MB` : `${(size / 1e9).toFixed(1)} GB`;
}

/** Colours and cursor movements that a program meant for a terminal. */
// eslint-disable-next-line no-control-regex -- ESC is what this is looking for.
export const withoutEscapes = (text: string) => text.replace(/\x1b\[[0-9;?]*[A-Za-z]/g, "");
