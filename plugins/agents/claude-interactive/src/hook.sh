# Passes on a hook's input, after the lines added to the session's transcript since the last hook.
input=$(cat)
transcript=$(printf %s "$input" | sed -n 's/^{[^{]*"transcript_path":"\([^"]*\)".*/\1/p')
state=${TMPDIR:-/tmp}/ralph-hook-${transcript##*/}
# Hooks of parallel tools overlap. One of them is enough.
if mkdir "$state.lock" 2>/dev/null; then
  lines=$(cat "$transcript" 2>/dev/null | wc -l)
  # Skip the lines that a resumed session already has.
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
# A hook of the user's may yet send the agent back to work. The transcript shows whether one has,
# once every hook has ended.
if [ "$1" = Stop ]; then
  seen=$(wc -l <"$transcript")
  while sleep 0.2; do
    case $(sed -n "$((seen + 1)),\$p" "$transcript") in
    *'"subtype":"turn_duration"'* | *'"hookErrors":[]'*) echo '{"hook_event_name":"TurnEnded"}' >>"$RALPH_EVENTS" && break ;;
    esac
  done </dev/null >/dev/null 2>&1 &
fi
