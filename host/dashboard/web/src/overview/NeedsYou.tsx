import type { Project, Question, Story } from "../api-types";
import { projectPath, runPath } from "../api/client";
import { usePage } from "../api/queries";
import { href } from "../route";
import { heldCount } from "../status";
import { StoryCard } from "../stories/StoryCard";
import { Card } from "../ui/Card";
import { Loaded } from "../ui/Loaded";
import { MessageForm } from "../ui/MessageForm";
import { Words } from "../ui/Sentence";

const MOST_STORIES = 3;

export function NeedsYou({ project }: { project: Project }) {
  const held = project.backlog ? heldCount(project.backlog) : 0;
  if (held === 0 && project.questions.length === 0) return null;
  return (
    <Card title="Needs you" aside={held > 0 && <a href={href(project.id, "stories")}>See the board</a>}>
      {project.questions.map((question) => (
        <Ask key={`${question.run} ${question.story}`} project={project.id} question={question} />
      ))}
      {held > 0 && <Held project={project} />}
    </Card>
  );
}

function Ask({ project, question: { run, story, text } }: { project: string; question: Question }) {
  const asker = story ?? "The agent";
  return (
    <div className="question caution">
      <p>
        <strong className="toned">{asker} asks: </strong>
        <Words text={text} />
      </p>
      <MessageForm
        path={`${runPath(project, run)}/answer`}
        fields={{ story }}
        label={`Your answer to ${story ?? "the agent"}`}
        placeholder="Your answer goes into the next prompt"
        verb="Answer"
      />
    </div>
  );
}

function Held({ project }: { project: Project }) {
  const path = `${projectPath(project.id)}/stories?buckets=attention,in-design`;
  const query = usePage<Story>(path, 0, MOST_STORIES + project.questions.length);
  const asks = (story: Story) => project.questions.some((it) => it.story === story.id);
  return (
    <Loaded query={query}>
      {({ items }) =>
        items.filter((it) => !asks(it)).map((it) => <StoryCard key={it.id} project={project} story={it} />)
      }
    </Loaded>
  );
}
