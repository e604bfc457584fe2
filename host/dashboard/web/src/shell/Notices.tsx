import { Lock, Unplug } from "lucide-react";
import { useState, type SyntheticEvent } from "react";
import { useConnection } from "../api/live";
import { useSession } from "../api/queries";
import { currentToken, keepToken } from "../api/token";
import { toast } from "../ui/Toast";

/** What holds for every view. */
export function Notices() {
  const connection = useConnection();
  const isReadOnly = useSession().data?.can_act === false;
  return (
    <>
      {connection === "lost" && (
        <div className="callout caution">
          <Unplug aria-hidden />
          <p className="grow">
            <strong>The server is out of reach.</strong> This page may be out of date, and will catch up when{" "}
            <code>ralph dashboard</code> is back.
          </p>
        </div>
      )}
      {(isReadOnly || connection === "locked") && <ReadOnly isLocked={connection === "locked"} />}
    </>
  );
}

function ReadOnly({ isLocked }: { isLocked: boolean }) {
  const session = useSession();
  const [text, setText] = useState("");
  const [isRefused, setRefused] = useState(false);
  const unlock = async (event: SyntheticEvent) => {
    event.preventDefault();
    // The whole address is easier to copy than a part of it.
    keepToken(text.match(/token=([^&#\s]+)/)?.[1] ?? text.trim());
    // This sets the cookie that the socket needs.
    await fetch(`/?token=${encodeURIComponent(currentToken() ?? "")}`).catch(() => undefined);
    const { data, isError } = await session.refetch();
    if (!isError && data?.can_act) toast("Actions are unlocked in this tab.");
    else setRefused(true);
  };
  return (
    <form className="callout plain" aria-label="Read-only" onSubmit={(event) => void unlock(event)}>
      <Lock aria-hidden />
      <div className="grow">
        <strong>{isLocked ? "The server has a new token." : "Read-only."}</strong> To{" "}
        {isLocked ? "go on" : "answer, steer or stop"}, open the address that <code>ralph dashboard</code> printed, or
        paste its token.
        {isRefused && (
          <p className="bad toned" role="alert">
            That is not this server’s token. It changes each time the server starts.
          </p>
        )}
      </div>
      <div className="row">
        <input
          aria-label="Token"
          placeholder="Token"
          autoComplete="off"
          spellCheck={false}
          required
          value={text}
          onChange={(event) => setText(event.target.value)}
        />
        <button>Unlock</button>
      </div>
    </form>
  );
}
