import { CircleStop, Navigation } from "lucide-react";
import { useState } from "react";
import type { Run } from "../api-types";
import { runPath } from "../api/client";
import { useAction } from "../api/useAction";
import { ActionButton } from "../ui/ActionButton";
import { Confirm } from "../ui/Confirm";
import { Dialog } from "../ui/Dialog";
import { MessageForm } from "../ui/MessageForm";

export function RunControls({ project, run }: { project: string; run: Run }) {
  const [dialog, setDialog] = useState<"steer" | "stop" | null>(null);
  const close = () => setDialog(null);
  const path = runPath(project, run.id);
  const stop = useAction(`${path}/stop`, close);
  return (
    <div className="row">
      {run.can_steer && (
        <ActionButton onClick={() => setDialog("steer")}>
          <Navigation aria-hidden /> Steer
        </ActionButton>
      )}
      {run.can_stop && (
        <ActionButton onClick={() => setDialog("stop")}>
          <CircleStop aria-hidden /> Stop
        </ActionButton>
      )}
      {dialog === "steer" && (
        <Dialog title="Steer this run" onClose={close}>
          <p className="muted">This goes into the next prompt, and outranks the rest. No agent is interrupted.</p>
          <MessageForm
            path={`${path}/steer`}
            label="Instruction"
            placeholder="Leave the public API alone"
            verb="Send"
            onSent={close}
          >
            <button type="button" onClick={close}>
              Cancel
            </button>
          </MessageForm>
        </Dialog>
      )}
      {dialog === "stop" && (
        <Confirm
          title="Stop this run?"
          verb="Stop the run"
          isDangerous
          action={stop}
          onConfirm={() => stop.mutate({})}
          onClose={close}
        >
          The agent is ended in the middle of its work. Commits stay, and <code>ralph resume</code> carries on.
        </Confirm>
      )}
    </div>
  );
}
