import { RotateCcw } from "lucide-react";
import { useState } from "react";
import type { Story } from "../api-types";
import { projectPath } from "../api/client";
import { useAction } from "../api/useAction";
import { ActionButton } from "../ui/ActionButton";
import { Confirm } from "../ui/Confirm";

/** It asks first, since the page cannot put the old status back. */
export function Reopen({ project, story: { id, bucket } }: { project: string; story: Story }) {
  const [isAsking, setAsking] = useState(false);
  const close = () => setAsking(false);
  const reopen = useAction(`${projectPath(project)}/reopen`, close);
  return (
    <>
      <ActionButton className="quiet" aria-label={`Reopen ${id}`} onClick={() => setAsking(true)}>
        <RotateCcw aria-hidden /> Reopen
      </ActionButton>
      {isAsking && (
        <Confirm
          title={`Reopen ${id}?`}
          verb="Reopen story"
          action={reopen}
          onConfirm={() => reopen.mutate({ story: id })}
          onClose={close}
        >
          It is marked open in the backlog, and <code>ralph build</code> will give it to an agent.
          {bucket === "done" && " Its commits stay."}
        </Confirm>
      )}
    </>
  );
}
