import { ChevronRight } from "lucide-react";
import { useState, type ReactNode } from "react";

/** Its content is neither fetched nor drawn until it is opened. */
export function Fold({ summary, children }: { summary: ReactNode; children: ReactNode }) {
  const [isOpen, setOpen] = useState(false);
  return (
    <details className="fold" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <ChevronRight className="chevron" aria-hidden />
        {summary}
      </summary>
      {isOpen && <div className="fold-body">{children}</div>}
    </details>
  );
}
