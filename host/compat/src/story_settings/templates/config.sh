# Settings of `ralph build`, with their defaults. Ralph reads the assignments; it never runs this
# file. Paths start at the project's folder.

# PRD_PATH=.agents/tasks/prd.json
# PROMPT_BUILD=.agents/ralph/PROMPT_build.md
# AGENTS_PATH=AGENTS.md
# PROGRESS_PATH=.ralph/progress.md
# GUARDRAILS_PATH=.ralph/guardrails.md

# A shell line to use as the agent. It gets the prompt on standard input, or as the file {prompt}.
# AGENT_CMD="my-agent --file {prompt}"

# NO_COMMIT=false
# The most iterations of a bare `ralph build`. 0: go on until no story is ready.
# MAX_ITERATIONS=0
# Take over a story that has been in progress for longer. 0: never.
# STALE_SECONDS=0

# Attempts in one iteration, and seconds before the second. The wait doubles each time. With
# MAX_RETRIES set, a provider's outage stops the run; without, the run waits for it to end.
# MAX_RETRIES=3
# RETRY_DELAY=1
# Failed iterations after which a story is blocked.
# MAX_STORY_FAILURES=3
