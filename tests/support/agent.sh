#!/bin/sh
# A stand-in agent. It submits a valid artifact, and then runs the case arms that the test gave.
prompt=$1
submit() { printf '%s\n' "$1" >"$RALPH_ARTIFACT"; }
# Succeeds the first time that it is called with this name.
once() { mkdir "$NOTES/once-$1" 2>/dev/null; }
claim() { echo '<promise>COMPLETE</promise>'; }
# Changes a file with a sed script.
edit() { sed "$2" "$1" >"$TMPDIR/edited" && cat "$TMPDIR/edited" >"$1"; }

echo "$RALPH_PHASE" >>"$NOTES/phases"
printf %s "$RALPH_STORY" >>"$NOTES/stories"
cp "$prompt" "$NOTES/prompt-$RALPH_PHASE"
[ -e "$RALPH_ARTIFACT" ] && echo "$RALPH_PHASE" >>"$NOTES/found-artifact"

case $RALPH_ARTIFACT_TYPE in
plan) submit '{"steps": [{"title": "Greet", "content": "Write hello.txt."}]}' ;;
development_result) submit '{"status": "completed", "summary": "Greeted."}' ;;
*_decision) submit '{"status": "completed", "summary": "Sound."}' ;;
commit_cleanup) submit '{"analysis_complete": true, "actions": []}' ;;
prd) submit '{"stories": [{"id": "US-001", "title": "Greet", "status": "open"}]}' ;;
commit_message) submit '{"type": "commit", "subject": "feat: greet"}' ;;
esac

case $RALPH_PHASE in
#CASES
development) echo hello >hello.txt ;;
story) touch "$RALPH_STORY.txt" ;;
loop) echo hello >hello.txt && echo RALPH_COMPLETE ;;
esac
