import type { Change } from "../api-types";
import { createStore } from "../store";
import { refreshAll, refreshProject } from "./cache";

/** It is `locked` when the server is back with another token. */
const connection = createStore<"connecting" | "live" | "lost" | "locked">("connecting");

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
    // A socket does not tell why it has failed.
    void fetch("/api/session")
      .catch(() => undefined)
      .then((answer) => {
        connection.set(answer?.status === 401 ? "locked" : "lost");
        setTimeout(() => connect(failures + 1), Math.min(250 * 2 ** failures, 5000));
      });
  };
}
