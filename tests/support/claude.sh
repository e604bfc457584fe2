# The start of a stand-in for Claude Code, with functions that print its stream of events.
cat >"$NOTES/prompt"
echo "$*" >>"$NOTES/args"

# Succeeds the first time that it is called with this name.
once() { mkdir "$NOTES/once-$1" 2>/dev/null; }

# used TOKENS: prints a message that cost so many output tokens.
used() {
  n=$((n + 1))
  printf %s '{"type":"assistant","session_id":"s","message":{"id":"'$n'",'
  printf %s '"content":[{"type":"text","text":"on"}],'
  echo '"usage":{"input_tokens":0,"output_tokens":'$1'}}}'
}

# result TEXT COST: prints the final answer, and the attempt's cost in dollars.
result() {
  echo '{"type":"assistant","message":{"id":"'$n'","content":[{"type":"text","text":"'"$1"'"}]}}'
  echo '{"type":"result","session_id":"s","total_cost_usd":'$2'}'
}

# fail MESSAGE: ends the attempt with an error.
fail() {
  echo '{"type":"result","is_error":true,"result":"'"$1"'"}'
  exit 1
}
