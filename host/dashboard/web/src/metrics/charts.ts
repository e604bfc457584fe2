import type { Metrics, SpendBy } from "../api-types";
import { clock, duration, shortNumber, usd } from "../format";
import type { Config } from "./Chart";

// Okabe and Ito's colours.
const [BLUE, SKY, GREEN, VERMILION] = ["#0072b2", "#56b4e9", "#009e73", "#d55e00"];

const LEGEND = { position: "bottom", align: "start", labels: { boxWidth: 12, boxHeight: 12 } } as const;
const ACROSS = { grid: { display: false }, ticks: { maxRotation: 0, maxTicksLimit: 6, autoSkipPadding: 16 } };
const COUNTED = { beginAtZero: true, border: { display: false }, ticks: { precision: 0, maxTicksLimit: 6 } };
const NEAREST = { mode: "index", intersect: false } as const;

export function completion({ completion: points, total_stories }: Metrics): Config {
  const data = points.map(({ at, done }) => ({ x: Date.parse(at), y: done }));
  return {
    type: "line",
    data: {
      datasets: [
        { label: "Stories done", data, stepped: true, fill: true, borderColor: GREEN, backgroundColor: `${GREEN}22` },
      ],
    },
    options: {
      interaction: NEAREST,
      scales: {
        x: {
          ...ACROSS,
          type: "linear",
          bounds: "data",
          ticks: { ...ACROSS.ticks, count: 3, callback: (at) => clock(Number(at)) },
        },
        y: { ...COUNTED, suggestedMax: total_stories },
      },
      plugins: { legend: { display: false }, tooltip: { callbacks: { title: ([it]) => clock(it?.parsed.x ?? 0) } } },
    },
  };
}

export function durations({ iterations }: Metrics): Config {
  const only = (succeeded: boolean) => iterations.map((it) => (it.succeeded === succeeded ? it.duration_ms : null));
  const longest = Math.max(...iterations.map((it) => it.duration_ms));
  // Round numbers of milliseconds are not round numbers of minutes.
  const stepSize = [1, 5, 15, 30, 60, 120, 300, 600, 1800, 3600].map((s) => s * 1000).find((ms) => longest / ms <= 5);
  return {
    type: "bar",
    data: {
      labels: iterations.map((it) => it.label),
      datasets: [
        { label: "Succeeded", data: only(true), backgroundColor: BLUE },
        // Hollow, so that it differs by more than colour.
        {
          label: "Failed or parked",
          data: only(false),
          backgroundColor: `${VERMILION}22`,
          borderColor: VERMILION,
          borderWidth: 2,
        },
      ],
    },
    options: {
      scales: {
        x: { ...ACROSS, stacked: true },
        y: { ...COUNTED, ticks: { stepSize, callback: (ms) => (ms ? duration(Number(ms)) : "0") } },
      },
      plugins: { legend: LEGEND, tooltip: { callbacks: { label: (it) => duration(it.parsed.y ?? 0) } } },
    },
  };
}

export function outcomes({ iterations }: Metrics): Config {
  const soFar = (succeeded: boolean) => {
    let total = 0;
    return iterations.map((it) => (total += Number(it.succeeded === succeeded)));
  };
  return {
    type: "line",
    data: {
      labels: iterations.map((it) => clock(it.at)),
      datasets: [
        { label: "Succeeded", data: soFar(true), borderColor: BLUE, backgroundColor: BLUE },
        {
          label: "Failed or parked",
          data: soFar(false),
          borderColor: VERMILION,
          borderDash: [5, 4],
          backgroundColor: `${VERMILION}22`,
        },
      ],
    },
    options: {
      interaction: NEAREST,
      elements: { point: { radius: iterations.length > 40 ? 0 : 3 }, line: { borderWidth: 2 } },
      scales: { x: ACROSS, y: COUNTED },
      plugins: { legend: LEGEND },
    },
  };
}

export function spending(rows: SpendBy["story"], measure: "cost_usd" | "tokens"): Config {
  const [format, backgroundColor] = measure === "tokens" ? [shortNumber, SKY] : [usd, BLUE];
  return {
    type: "bar",
    data: {
      labels: rows.map((row) => row.name),
      datasets: [{ data: rows.map((row) => row[measure]), backgroundColor, maxBarThickness: 16 }],
    },
    options: {
      indexAxis: "y",
      scales: {
        x: {
          beginAtZero: true,
          border: { display: false },
          ticks: { maxTicksLimit: 5, callback: (it) => format(Number(it)) },
        },
        y: { grid: { display: false }, ticks: { autoSkip: false } },
      },
      plugins: { legend: { display: false }, tooltip: { callbacks: { label: (it) => format(it.parsed.x ?? 0) } } },
    },
  };
}
