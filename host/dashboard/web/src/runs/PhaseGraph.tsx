import { useId, useMemo } from "react";
import type { Graph } from "../api-types";
import { Card } from "../ui/Card";
import { Sentence } from "../ui/Sentence";
import { layOut, NODE_HEIGHT, type Layout } from "./layout";

export function PhaseGraph({ graph }: { graph: Graph }) {
  const layout = useMemo(() => layOut(graph), [graph]);
  const level = (name: string) => layout.nodes.find((it) => it.phase.name === name)?.y ?? 0;
  // In the order of the drawing beside them.
  const depth = ({ from, to }: Graph["edges"][number]) => Math.max(level(from) + 1, level(to));
  const taken = graph.edges.filter((edge) => edge.taken > 0).sort((a, b) => depth(a) - depth(b));
  const key = layout.arrows.some((it) => !it.isTaken) && <span className="muted">Dashed: not taken</span>;
  if (layout.nodes.length === 0) return null;
  return (
    <Card title="Phases" aside={key}>
      <div className="phases">
        <Drawing layout={layout} />
        <ol className="routes" aria-label="Steps taken, and why">
          {taken.map(({ from, to, label, taken, reason }) => (
            <li key={`${from} ${to} ${label}`}>
              <p className="mono">
                {from} → {to} {taken > 1 && <span className="tag">×{taken}</span>}
              </p>
              <p className="muted">
                <Sentence text={reason || label} />
              </p>
            </li>
          ))}
        </ol>
      </div>
    </Card>
  );
}

function Drawing({ layout: { box, nodeWidth: width, nodes, arrows } }: { layout: Layout }) {
  const id = useId();
  const live = nodes.filter(({ phase }) => phase.is_live).map(({ phase }) => `, now in ${phase.name}`);
  return (
    <svg
      className="graph"
      role="img"
      aria-label={`Phase graph${live.join("")}`}
      width={box.width}
      viewBox={`${box.x} ${box.y} ${box.width} ${box.height}`}
    >
      {["taken", "untaken"].map((state) => (
        <marker
          key={state}
          id={id + state}
          className={state}
          viewBox="0 0 8 8"
          refX="8"
          refY="4"
          markerWidth="5"
          markerHeight="5"
          orient="auto"
        >
          <path d="M0,0 8,4 0,8z" />
        </marker>
      ))}
      {arrows.map(({ from, to, isTaken, path }) => {
        const state = isTaken ? "taken" : "untaken";
        return <path key={`${from} ${to}`} className={`arrow ${state}`} d={path} markerEnd={`url(#${id}${state})`} />;
      })}
      {nodes.map(({ phase, x, y }) => (
        <g key={phase.name} className={`node ${look(phase)}`} transform={`translate(${x},${y})`}>
          <rect
            x={-width / 2}
            y={-NODE_HEIGHT / 2}
            width={width}
            height={NODE_HEIGHT}
            rx={phase.kind === "work" ? 7 : 15}
          />
          <text>{label(phase)}</text>
        </g>
      ))}
    </svg>
  );
}

function label({ name, kind, entries, is_live }: Graph["phases"][number]): string {
  const mark = is_live ? "▶ " : { work: "", success: "✓ ", failure: "✕ " }[kind];
  return `${mark}${name}${entries > 1 ? ` ×${entries}` : ""}`;
}

function look({ is_live, entries, kind }: Graph["phases"][number]): string {
  if (is_live) return "live";
  return entries === 0 ? "untaken" : { work: "plain", success: "good", failure: "bad" }[kind];
}
