#!/bin/sh
# A stand-in for an agent that speaks ACP. It notes each line that it reads in `$NOTES/sent`.
once() { mkdir "$NOTES/once-$1" 2>/dev/null; }
send() { echo '{"jsonrpc":"2.0",'"$1"'}'; }
reply() { send '"id":"'$1'","result":'"$2"; }
say() {
  update='{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"'"$1"'"}}'
  send '"method":"session/update","params":{"sessionId":"s","update":'"$update"'}'
}
end() { reply session/prompt '{"stopReason":"'${1:-end_turn}'"}'; }
ask() {
  options='[{"optionId":"a","kind":"allow_always"},{"optionId":"b","kind":"allow_once"}]'
  send '"id":7,"method":"'$1'","params":{"options":'"$options"'}'
}
greet() { reply initialize '{"protocolVersion":1,"agentCapabilities":'"$1"'}'; }
CONFIG_OPTIONS='"configOptions":[{"id":"m","category":"model"}]'

while read -r line; do
  printf '%s\n' "$line" >>"$NOTES/sent"
  case $line in
    #CASES
    *'"initialize"'*) greet '{"loadSession":true,"mcpCapabilities":{"http":true}}' ;;
    *'"authenticate"'*) reply authenticate '{}' ;;
    *'"session/new"'*) reply session/new '{"sessionId":"s",'"$CONFIG_OPTIONS"'}' ;;
    *'"session/set_config_option"'*) reply session/set_config_option '{}' ;;
    *'"session/prompt"'*) say RALPH_COMPLETE; end ;;
  esac
done
