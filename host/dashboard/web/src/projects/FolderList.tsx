import { CornerLeftUp, Folder as FolderIcon } from "lucide-react";
import { useRef } from "react";
import type { Folder } from "../api-types";
import { Badge } from "../ui/Tone";

export function FolderList({ folder, onOpen }: { folder: Folder; onOpen: (path: string) => void }) {
  const list = useRef<HTMLUListElement>(null);
  const { parent, folders } = folder;
  const open = (path: string) => {
    // The button is about to go, and would take the focus with it.
    list.current?.focus();
    onOpen(path);
  };
  return (
    <>
      <ul className="folders" ref={list} tabIndex={-1} aria-label="Folders">
        {parent !== null && (
          <li>
            <button onClick={() => open(parent)}>
              <CornerLeftUp aria-hidden /> Up one folder
            </button>
          </li>
        )}
        {folders.map(({ name, path, is_project }) => (
          <li key={path}>
            <button onClick={() => open(path)}>
              <FolderIcon aria-hidden />
              <span className="grow">{name}</span>
              {is_project && <Badge tone="good">Project</Badge>}
            </button>
          </li>
        ))}
        {folders.length === 0 && <li className="muted">No folders in here.</li>}
      </ul>
      <p className="muted" aria-live="polite">
        {folder.is_project ? "This folder is a project." : "Open a repository or a project’s folder."}
      </p>
    </>
  );
}
