import { useState } from "react";
import type { Folder } from "../api-types";
import { PROJECTS } from "../api/client";
import { useSteadyGet } from "../api/queries";
import { useAction } from "../api/useAction";
import { withQuery } from "../route";
import { Dialog } from "../ui/Dialog";
import { Failure } from "../ui/Failure";
import { Loaded } from "../ui/Loaded";
import { FolderList } from "./FolderList";

export function AddProject({ onClose }: { onClose: () => void }) {
  const [path, setPath] = useState("");
  const [typed, setTyped] = useState<string | null>(null);
  const query = useSteadyGet<Folder>(withQuery("/api/folders", { path }));
  const add = useAction(PROJECTS, onClose);
  const shown = typed ?? ((!query.isPlaceholderData && query.data?.path) || path);
  const open = (next: string) => {
    setPath(next);
    setTyped(null);
    add.reset();
  };
  return (
    <Dialog title="Add a project" onClose={onClose}>
      <form
        className="row"
        onSubmit={(event) => {
          event.preventDefault();
          open(shown.trim());
        }}
      >
        <input
          className="grow mono"
          aria-label="Folder"
          spellCheck={false}
          value={shown}
          onChange={(event) => setTyped(event.target.value)}
        />
        <button>Go</button>
      </form>
      <Loaded query={query}>{(folder) => <FolderList folder={folder} onOpen={open} />}</Loaded>
      <Failure problem={add.error} />
      <footer>
        <button onClick={onClose}>Cancel</button>
        <button
          className="primary"
          disabled={!shown || add.isPending}
          onClick={() => add.mutate({ path: shown.trim() })}
        >
          Add this folder
        </button>
      </footer>
    </Dialog>
  );
}
