import { useEffect, useState } from "react";
import type { RunRow } from "../api-types";
import { ago, clock, duration } from "../format";
import { isLive } from "../status";

/** A run's own figure stops at its last record, which may be long ago while it works or waits. */
export function useRunTime(run: RunRow): number {
  const now = useNow(isLive(run) ? 1000 : null);
  if (!isLive(run)) return run.duration_ms;
  return Math.floor((run.duration_ms + Math.max(0, now - Date.parse(run.last_at))) / 1000) * 1000;
}

export const RunTime = ({ run }: { run: RunRow }) => duration(useRunTime(run));

function useNow(everyMs: number | null): number {
  const [now, setNow] = useState(Date.now);
  useEffect(() => {
    if (everyMs === null) return;
    const timer = setInterval(() => setNow(Date.now()), everyMs);
    return () => clearInterval(timer);
  }, [everyMs]);
  return now;
}

function Stamp({ at, text }: { at: string; text: string }) {
  return (
    <time dateTime={at} title={new Date(at).toLocaleString()}>
      {text}
    </time>
  );
}

const seconds = (ms: number) => duration(Math.max(0, Math.floor(ms / 1000)) * 1000);

export const Clock = ({ at }: { at: string }) => <Stamp at={at} text={clock(at)} />;
export const Ago = ({ at }: { at: string }) => <Stamp at={at} text={ago(at, useNow(20_000))} />;
export const Countdown = ({ to }: { to: string }) => <Stamp at={to} text={seconds(Date.parse(to) - useNow(1000))} />;

export function Elapsed({ since, plusMs = 0 }: { since: string; plusMs?: number }) {
  return <Stamp at={since} text={seconds(useNow(1000) - Date.parse(since) + plusMs)} />;
}
