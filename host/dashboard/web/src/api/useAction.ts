import { useMutation } from "@tanstack/react-query";
import type { Done } from "../api-types";
import { toast } from "../ui/Toast";
import { refreshAll } from "./cache";
import { request } from "./client";

export function useAction(path: string, onDone?: () => void, method: "POST" | "DELETE" = "POST") {
  return useMutation({
    mutationFn: (body: object | undefined) => request<Done>(path, method, body),
    onSuccess: ({ message }) => {
      toast(message);
      onDone?.();
    },
    // After a refusal too: the page was probably out of date, or its token was.
    onSettled: () => void refreshAll(),
  });
}
