import dagre from "@dagrejs/dagre";
import type { Graph } from "../api-types";

export const NODE_HEIGHT = 30;
const CHARACTER_WIDTH = 7.3;
/** Up to so many phases fit side by side. */
const MOST_ABREAST = 3;

interface Point {
  x: number;
  y: number;
}

export interface Layout {
  width: number;
  height: number;
  nodes: ({ phase: Graph["phases"][number]; label: string; width: number } & Point)[];
  arrows: { key: string; isTaken: boolean; path: string }[];
}

const MARKS = { work: "", success: "✓ ", failure: "✕ " };

export function layOut({ phases, edges }: Graph): Layout {
  const graph = new dagre.graphlib.Graph();
  const rankdir = phases.length > MOST_ABREAST ? "TB" : "LR";
  graph.setGraph({ rankdir, nodesep: 18, edgesep: 14, ranksep: rankdir === "TB" ? 24 : 44, marginx: 6, marginy: 6 });
  const nodes = phases.map((phase) => {
    const label = `${phase.is_live ? "▶ " : MARKS[phase.kind]}${phase.name}${phase.entries > 1 ? ` ×${phase.entries}` : ""}`;
    // With room for the mark and the count, so that nothing moves as the run goes on.
    return { phase, label, width: (phase.name.length + 5) * CHARACTER_WIDTH + 12, height: NODE_HEIGHT, x: 0, y: 0 };
  });
  // Dagre writes each position into the object that it was given.
  nodes.forEach((node) => graph.setNode(node.phase.name, node));

  const arrows = new Map<string, { isTaken: boolean; points?: Point[] }>();
  for (const { from, to, taken } of edges) {
    // Nearly every phase can fail, and drawing each way would bury the rest.
    const isClutter = taken === 0 && (from === to || phases.find((it) => it.name === to)?.kind === "failure");
    if (isClutter || !graph.hasNode(from) || !graph.hasNode(to)) continue;
    const key = `${from} ${to}`;
    const arrow = { isTaken: taken > 0 || (arrows.get(key)?.isTaken ?? false) };
    arrows.set(key, arrow);
    graph.setEdge(from, to, arrow);
  }
  const isStray = ({ phase }: (typeof nodes)[number]) => phase.entries === 0 && !graph.nodeEdges(phase.name)?.length;
  const drawn = nodes.filter((node) => !isStray(node));
  nodes.filter(isStray).forEach((node) => graph.removeNode(node.phase.name));

  dagre.layout(graph);
  const { width = 0, height = 0 } = graph.graph();
  const paths = [...arrows].map(([key, { isTaken, points = [] }]) => ({ key, isTaken, path: curve(points) }));
  return { width, height, nodes: drawn, arrows: paths };
}

/** Rounds the corners of a line through the points. */
function curve(points: Point[]): string {
  const parts = points.map(({ x, y }, i) => {
    const next = points[i + 1];
    if (i === 0) return `M${x},${y}`;
    return next ? `Q${x},${y} ${(x + next.x) / 2},${(y + next.y) / 2}` : `L${x},${y}`;
  });
  return parts.join(" ");
}
