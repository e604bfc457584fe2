import { Lock, Unplug } from "lucide-react";
import { useState, type SyntheticEvent } from "react";
import { useConnection } from "../api/live";
import { useSession } from "../api/queries";
import { keepToken } from "../api/token";
import { toast } from "../ui/Toast";

/** What holds for every view. */
export function Notices() {
  const isLost = useConnection() === "lost";
  const isReadOnly = useSession().data?.can_act === false;
  return (
    <>
      {isLost && (
        <div className="callout caution">
          <Unplug aria-hidden />
          <p className="grow">
            <strong>The server is out of reach.</strong> This page may be out of date, and will catch up when{" "}
            <code>ralph dashboard</code> is back.
          </p>
        </div>
      )}
      {isReadOnly && <ReadOnly />}
    </>
  );
}

function ReadOnly() {
  const session = useSession();
  const [text, setText] = useState("");
  const [isRefused, setRefused] = useState(false);
  const unlock = async (event: SyntheticEvent) => {
    event.preventDefault();
    // The whole address is easier to copy than a part of it.
    keepToken(text.match(/token=([^&#\s]+)/)?.[1] ?? text.trim());
    const { data } = await session.refetch();
    if (data?.can_act) toast("Actions are unlocked in this tab.");
    else setRefused(true);
  };
  return (
    <form className="callout plain" aria-label="Read-only" onSubmit={(event) => void unlock(event)}>
      <Lock aria-hidden />
      <div className="grow">
        <strong>Read-only.</strong> To answer, steer or stop, open the address that <code>ralph dashboard</code>{" "}
        printed, or paste its token.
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
