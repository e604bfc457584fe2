import type { ReactNode } from "react";
import { useCanAct } from "../api/queries";
import { useAction } from "../api/useAction";
import { ActionButton } from "./ActionButton";
import { Failure } from "./Failure";
import { useDraft } from "./useDraft";

interface Props {
  path: string;
  /** Sent along with `text`. */
  fields?: object;
  label: string;
  placeholder: string;
  verb: string;
  onSent?: () => void;
  children?: ReactNode;
}

/** Words for an agent. */
export function MessageForm({ path, fields, label, placeholder, verb, onSent, children }: Props) {
  const [text, setText] = useDraft(path + JSON.stringify(fields));
  const canAct = useCanAct();
  const send = useAction(path, () => {
    setText("");
    onSent?.();
  });
  const isReady = text.trim() !== "" && !send.isPending;
  return (
    <form
      className="message-form"
      onSubmit={(event) => {
        event.preventDefault();
        if (isReady) send.mutate({ ...fields, text: text.trim() });
      }}
    >
      <textarea
        aria-label={label}
        placeholder={placeholder}
        disabled={!canAct}
        value={text}
        onChange={(event) => setText(event.target.value)}
        onKeyDown={(event) => {
          if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.currentTarget.form?.requestSubmit();
        }}
      />
      <footer>
        {children}
        <ActionButton className="primary" disabled={!isReady}>
          {verb}
        </ActionButton>
      </footer>
      <Failure problem={send.error} />
    </form>
  );
}
