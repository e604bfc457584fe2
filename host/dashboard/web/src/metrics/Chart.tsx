import {
  BarController,
  BarElement,
  CategoryScale,
  Chart as ChartJs,
  Filler,
  Legend,
  LinearScale,
  LineController,
  LineElement,
  PointElement,
  Tooltip,
  type ChartConfiguration,
} from "chart.js";
import { useEffect, useRef } from "react";
import { useTheme } from "../theme";

ChartJs.register(BarController, BarElement, LineController, LineElement, PointElement);
ChartJs.register(CategoryScale, LinearScale, Filler, Legend, Tooltip);
ChartJs.defaults.animation = false;
ChartJs.defaults.maintainAspectRatio = false;
ChartJs.defaults.datasets.bar.maxBarThickness = 28;
ChartJs.defaults.elements.bar.borderRadius = 3;

export type Config = ChartConfiguration<"bar" | "line">;

export function Chart({ label, config, height = 220 }: { label: string; config: Config; height?: number }) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const chart = useRef<ChartJs<"bar" | "line">>(null);
  const theme = useTheme();

  useEffect(() => {
    if (!canvas.current) return;
    // A canvas knows nothing of the style sheet.
    const { color, borderTopColor, fontFamily } = getComputedStyle(canvas.current);
    ChartJs.defaults.color = color;
    ChartJs.defaults.borderColor = borderTopColor;
    ChartJs.defaults.font.family = fontFamily;
    const made = new ChartJs<"bar" | "line">(canvas.current, { type: config.type, data: { datasets: [] } });
    chart.current = made;
    return () => made.destroy();
  }, [theme, config.type]);

  useEffect(() => {
    if (!chart.current) return;
    chart.current.data = config.data;
    // A copy, since the library writes the present theme's colours into it.
    chart.current.options = { ...config.options };
    chart.current.update();
  }, [theme, config]);

  return (
    <div className="chart" style={{ height }}>
      <canvas ref={canvas} role="img" aria-label={label} />
    </div>
  );
}
