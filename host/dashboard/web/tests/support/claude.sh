#!/bin/sh
# A stand-in for Claude Code, which prints stream-json. A test's script for the story runs in the middle.
# Arguments go into JSON strings as they are.
name=${RALPH_STORY:-loop}
prompt=$NOTES/$name.prompt
cat >"$prompt"

message() {
  n=$((n + 1))
  printf '{"type":"assistant","session_id":"s","message":{"id":"m%s","content":[%s],"usage":{"input_tokens":900,"output_tokens":100}}}\n' "$n" "$1"
}
say() { message '{"type":"text","text":"'"$1"'"}'; }
# tool COMMAND OUTPUT
tool() {
  message '{"type":"tool_use","id":"t'"$n"'","name":"Bash","input":{"command":"'"$1"'"}}'
  printf '{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"t%s","content":"%s"}]}}\n' $((n - 1)) "$2"
}
# finish WORDS [COST]
finish() {
  say "$1"
  printf '{"type":"result","session_id":"s","total_cost_usd":%s}\n' "${2:-0.25}"
  exit
}
hold() { read -r _ <"$NOTES/$1"; }

n=0
say "Starting on $name."
[ ! -e "$NOTES/$name.sh" ] || . "$NOTES/$name.sh"
echo "work on $name" >"$name.txt"
finish "Finished $name.\\n<promise>COMPLETE</promise>"
