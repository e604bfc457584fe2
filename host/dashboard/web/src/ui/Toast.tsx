import { X } from "lucide-react";
import { useEffect } from "react";
import { createStore } from "../store";
import { Sentence } from "./Sentence";
import { ToneIcon } from "./Tone";

const SHOWN_MS = 8000;
const latest = createStore<{ message: string } | null>(null);

export const toast = (message: string) => latest.set({ message });

export function Toast() {
  const shown = latest.useValue();
  useEffect(() => {
    const timer = setTimeout(() => latest.set(null), SHOWN_MS);
    return () => clearTimeout(timer);
  }, [shown]);
  return (
    <div role="status" aria-label="Result">
      {shown && (
        <div className="toast">
          <ToneIcon tone="good" />
          <Sentence text={shown.message} />
          <button className="icon-button" aria-label="Dismiss" onClick={() => latest.set(null)}>
            <X />
          </button>
        </div>
      )}
    </div>
  );
}
