import { Lightbulb, Shield, Signpost } from "lucide-react";
import type { Note, Project } from "../api-types";
import { projectPath } from "../api/client";
import { useGet } from "../api/queries";
import { Empty } from "../ui/Empty";
import { Loaded } from "../ui/Loaded";
import { Markdown } from "../ui/Markdown";
import { Words } from "../ui/Sentence";
import { splitSigns, type Part } from "./signs";

const LOOKS = {
  core: { label: "Core", tone: "live", Icon: Shield },
  learned: { label: "Learned", tone: "caution", Icon: Lightbulb },
  other: { label: "Sign", tone: "plain", Icon: Signpost },
};

export function Guardrails({ project }: { project: Project }) {
  return (
    <Loaded query={useGet<Note | null>(`${projectPath(project.id)}/notes/guardrails`)}>
      {(note) =>
        note?.text.trim() ? (
          <article className="card document">
            <p className="path">{note.path}</p>
            {splitSigns(note.text).map((part, i) => (
              <Section key={i} {...part} />
            ))}
          </article>
        ) : (
          <Empty icon={Signpost} title="No guardrails">
            <p>
              Lessons that you or an agent put in <code>.ralph/guardrails.md</code> go into the prompt of every story.
            </p>
          </Empty>
        )
      }
    </Loaded>
  );
}

function Section({ sign, text }: Part) {
  if (!sign) return <Markdown text={text} />;
  const { label, tone, Icon } = LOOKS[sign.origin ?? "other"];
  return (
    <section className={`sign ${tone}`} aria-label={sign.name}>
      <header className="spread">
        <h3>
          <Words text={sign.name} />
        </h3>
        <span className="badge">
          <Icon aria-hidden /> {label}
        </span>
      </header>
      <Markdown text={text} />
    </section>
  );
}
