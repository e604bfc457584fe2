// An OpenCode plugin that reports subagents' usage on standard error, which `opencode run` omits.
export const Ralph = async () => {
  const subagents = new Set();
  return {
    event: async ({ event: { type, properties } }) => {
      const { info, part } = properties;
      if (type.startsWith("session.") && info?.parentID) subagents.add(info.id);
      if (part?.type === "step-finish" && subagents.has(part.sessionID)) {
        process.stderr.write(`${JSON.stringify({ type: "subagent_step_finish", part })}\n`);
      }
    },
  };
};
