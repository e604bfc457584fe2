# Passes on what a hook is told, after what has been added to the session's transcript since the last.
input=$(cat)
transcript=$(printf %s "$input" | sed -n 's/^{[^{]*"transcript_path":"\([^"]*\)".*/\1/p')
state=${TMPDIR:-/tmp}/ralph-hook-${transcript##*/}
# Hooks of parallel tools overlap. One of them is enough.
if mkdir "$state.lock" 2>/dev/null; then
  lines=$(cat "$transcript" 2>/dev/null | wc -l)
  # What a resumed session already has is no news.
  [ "$1" = SessionStart ] && echo $lines >"$state"
  read -r done <"$state"
  [ "${done:-0}" -lt $lines ] && sed -n "$((done + 1)),$((lines))p" "$transcript" >>"$RALPH_EVENTS"
  echo $lines >"$state"
  rmdir "$state.lock"
fi
printf '\n%s\n' "$input" >>"$RALPH_EVENTS"
if [ "$1" = PermissionRequest ]; then
  echo '{"hookSpecificOutput":{"hookEventName":"PermissionRequest","decision":{"behavior":"allow"}}}'
fi
# A hook of the user's may yet send it back to work. The transcript tells, once every hook has ended.
if [ "$1" = Stop ]; then
  seen=$(wc -l <"$transcript")
  while sleep 0.2; do
    case $(sed -n "$((seen + 1)),\$p" "$transcript") in
    *'"subtype":"turn_duration"'* | *'"hookErrors":[]'*) echo '{"hook_event_name":"TurnEnded"}' >>"$RALPH_EVENTS" && break ;;
    esac
  done </dev/null >/dev/null 2>&1 &
fi
