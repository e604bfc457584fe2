import { useState } from "react";
import type { Project } from "../api-types";
import { projectPath } from "../api/client";
import { useAction } from "../api/useAction";
import { ActionButton } from "../ui/ActionButton";
import { Confirm } from "../ui/Confirm";

export function ForgetProject({ project }: { project: Project }) {
  const [isAsking, setAsking] = useState(false);
  const close = () => setAsking(false);
  const forget = useAction(projectPath(project.id), close, "DELETE");
  return (
    <>
      <ActionButton className="quiet" aria-label={`Forget ${project.name}`} onClick={() => setAsking(true)}>
        Forget
      </ActionButton>
      {isAsking && (
        <Confirm
          title={`Forget ${project.name}?`}
          verb="Forget project"
          action={forget}
          onConfirm={() => forget.mutate(undefined)}
          onClose={close}
        >
          It leaves this list. Its files and runs stay as they are, and you can add it again.
        </Confirm>
      )}
    </>
  );
}
