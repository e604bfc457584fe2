import dagre from "@dagrejs/dagre";
import type { Graph } from "../api-types";

export const NODE_HEIGHT = 30;
const CHARACTER_WIDTH = 7.3;
const MARGIN = 3;
const LOOP_WIDTH = 30;

interface Point {
  x: number;
  y: number;
}

type Node = { phase: Graph["phases"][number] } & Point;
type Arrow = { from: string; to: string; isTaken: boolean };

export interface Layout {
  box: { width: number; height: number } & Point;
  nodeWidth: number;
  nodes: Node[];
  arrows: (Arrow & { path: string })[];
}

export function layOut(graph: Graph): Layout {
  const arrows = arrowsOf(graph);
  const isJoined = (name: string) => arrows.some(({ from, to }) => from === name || to === name);
  const phases = graph.phases.filter((it) => it.entries > 0 || it.is_live || isJoined(it.name));
  // With room for a mark and a count, so that nothing moves as the run goes on.
  const nodeWidth = (Math.max(10, ...phases.map((it) => it.name.length)) + 6) * CHARACTER_WIDTH;

  const placed = new dagre.graphlib.Graph().setGraph({ nodesep: 20, edgesep: 12, ranksep: 26 });
  phases.forEach(({ name }) => placed.setNode(name, { width: nodeWidth, height: NODE_HEIGHT }));
  arrows.filter(({ from, to }) => from !== to).forEach(({ from, to }) => placed.setEdge(from, to, {}));
  dagre.layout(placed);

  const nodes = phases.map((phase): Node => ({ ...(placed.node(phase.name) as Point), phase }));
  const lines = arrows.map((arrow) => {
    const { from, to } = arrow;
    const points =
      from === to ? loop(placed.node(from) as Point, nodeWidth) : (placed.edge(from, to).points as Point[]);
    return { ...arrow, points };
  });
  const corners = nodes.flatMap(({ x, y }) =>
    [-0.5, 0.5].map((side) => ({ x: x + side * nodeWidth, y: y + side * NODE_HEIGHT })),
  );
  return {
    // Dagre's own size leaves out the arrows that go around.
    box: around([...corners, ...lines.flatMap((it) => it.points)]),
    nodeWidth,
    nodes,
    arrows: lines.map((line) => ({ ...line, path: curve(line.points) })),
  };
}

/** At most one from each phase to another. */
function arrowsOf({ phases, edges }: Graph): Arrow[] {
  const kinds = new Map(phases.map((it) => [it.name, it.kind]));
  const arrows = new Map<string, Arrow>();
  for (const { from, to, taken } of edges) {
    // Nearly every phase can fail or repeat, and drawing each way would bury the rest.
    const isClutter = taken === 0 && (from === to || kinds.get(to) === "failure");
    if (isClutter || !kinds.has(from) || !kinds.has(to)) continue;
    const key = `${from} ${to}`;
    if (!arrows.get(key)?.isTaken) arrows.set(key, { from, to, isTaken: taken > 0 });
  }
  return [...arrows.values()];
}

function loop({ x, y }: Point, nodeWidth: number): Point[] {
  const [near, far] = [x + nodeWidth / 2, x + nodeWidth / 2 + LOOP_WIDTH];
  return [
    { x: near, y: y - 8 },
    { x: far, y: y - 14 },
    { x: far, y: y + 14 },
    { x: near, y: y + 8 },
  ];
}

function around(points: Point[]): Layout["box"] {
  const [xs, ys] = [points.map((it) => it.x), points.map((it) => it.y)];
  const [x, y] = [Math.min(...xs) - MARGIN, Math.min(...ys) - MARGIN];
  return { x, y, width: Math.max(...xs) + MARGIN - x, height: Math.max(...ys) + MARGIN - y };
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
