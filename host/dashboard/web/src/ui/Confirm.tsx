import type { ReactNode } from "react";
import { Dialog } from "./Dialog";
import { Failure } from "./Failure";

interface Props {
  title: string;
  verb: string;
  isDangerous?: boolean;
  action: { isPending: boolean; error: Error | null };
  onConfirm: () => void;
  onClose: () => void;
  children: ReactNode;
}

export function Confirm({ title, verb, isDangerous, action, onConfirm, onClose, children }: Props) {
  return (
    <Dialog title={title} onClose={onClose}>
      <p className="muted">{children}</p>
      <Failure problem={action.error} />
      <footer>
        <button onClick={onClose}>Cancel</button>
        <button className={isDangerous ? "danger" : "primary"} disabled={action.isPending} onClick={onConfirm}>
          {action.isPending ? "Working…" : verb}
        </button>
      </footer>
    </Dialog>
  );
}
