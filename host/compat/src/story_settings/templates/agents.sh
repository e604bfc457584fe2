# Agents of `ralph build`. Ralph reads the assignments; it never runs this file.

# DEFAULT_AGENT=claude

# A shell line in place of an agent's own way to start. Ralph then sees only its text, so tokens
# and cost are unknown. It gets the prompt on standard input, or as the file {prompt}.
# AGENT_CLAUDE_CMD="claude --dangerously-skip-permissions --max-turns 50 -p -"
