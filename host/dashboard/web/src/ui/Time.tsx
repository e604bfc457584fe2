import { useEffect, useState } from "react";
import { ago, clock, duration } from "../format";

function useNow(everyMs: number): number {
  const [now, setNow] = useState(Date.now);
  useEffect(() => {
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

const seconds = (ms: number) => (ms < 1000 ? "0s" : duration(Math.floor(ms / 1000) * 1000));

export const Clock = ({ at }: { at: string }) => <Stamp at={at} text={clock(at)} />;
export const Ago = ({ at }: { at: string }) => <Stamp at={at} text={ago(at, useNow(20_000))} />;
export const Countdown = ({ to }: { to: string }) => <Stamp at={to} text={seconds(Date.parse(to) - useNow(1000))} />;

export function Elapsed({ since, plusMs = 0 }: { since: string; plusMs?: number }) {
  return <Stamp at={since} text={seconds(useNow(1000) - Date.parse(since) + plusMs)} />;
}
