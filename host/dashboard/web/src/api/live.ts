import type { Change } from "../api-types";
import { createStore } from "../store";
import { refreshAll, refreshProject } from "./cache";

const connection = createStore<"connecting" | "live" | "lost">("connecting");

export const useConnection = connection.useValue;

export function connect(failures = 0) {
  const socket = new WebSocket(`${location.origin.replace(/^http/, "ws")}/api/live`);
  socket.onopen = () => {
    failures = 0;
    connection.set("live");
    // Nobody told us what happened until now.
    void refreshAll();
  };
  socket.onmessage = ({ data }: MessageEvent<string>) => void refreshProject((JSON.parse(data) as Change).project);
  socket.onclose = () => {
    connection.set("lost");
    setTimeout(() => connect(failures + 1), Math.min(250 * 2 ** failures, 5000));
  };
}
