//! Runs one attempt of an agent.
