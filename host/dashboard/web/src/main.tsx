import { QueryClientProvider } from "@tanstack/react-query";
import { createRoot } from "react-dom/client";
import { cache } from "./api/cache";
import { connect } from "./api/live";
import { takeTokenFromAddress } from "./api/token";
import { App } from "./shell/App";
import { applyTheme } from "./theme";

takeTokenFromAddress();
applyTheme();
connect();
createRoot(document.getElementById("root")!).render(
  <QueryClientProvider client={cache}>
    <App />
  </QueryClientProvider>,
);
