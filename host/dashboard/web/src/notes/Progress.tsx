import { NotebookPen } from "lucide-react";
import type { Note, Project } from "../api-types";
import { projectPath } from "../api/client";
import { useGet } from "../api/queries";
import { Empty } from "../ui/Empty";
import { Loaded } from "../ui/Loaded";
import { Markdown } from "../ui/Markdown";

export function Progress({ project }: { project: Project }) {
  return (
    <Loaded query={useGet<Note | null>(`${projectPath(project.id)}/notes/progress`)}>
      {(note) =>
        note?.text.trim() ? (
          <article className="card document">
            <p className="path">{note.path}</p>
            <Markdown text={note.text} />
          </article>
        ) : (
          <Empty icon={NotebookPen} title="No progress notes">
            <p>Agents write down what they did and learned as they work through stories or a loop.</p>
          </Empty>
        )
      }
    </Loaded>
  );
}
