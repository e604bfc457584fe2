# Linted, but never built or run. See docs/schedulers.md.

# An image based on Debian 12, with the tools that your checks need.
ARG BASE=debian:bookworm-slim
# Names from tests/agent-rig/install.sh, with spaces between. Empty for `openrouter` or a script.
ARG AGENT=claude

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo install --locked --path host/cli --root /out

# The tests' installer, so that the image has the very versions that were tested.
FROM node:22.22.0-bookworm-slim AS agents
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3-venv \
    && rm -rf /var/lib/apt/lists/*
COPY tests/agent-rig/install.sh /install.sh
ARG AGENT
RUN mkdir -p /opt/agents/bin \
    && for name in $AGENT; do \
        bash /install.sh /opt/agents "$name" \
        && ln -sf "../$name/bin/$name" ../node/bin/node /opt/agents/bin/ || exit; \
    done

FROM ${BASE}
ARG AGENT
# No bubblewrap: an ordinary container may not make namespaces, so the sandbox uses Landlock.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git procps tini \
    && case $AGENT in *aider*) apt-get install --yes --no-install-recommends python3 ;; esac \
    && rm -rf /var/lib/apt/lists/*
# The folders are open to all so that `docker run --user` works, and git would refuse a
# mounted checkout that has another owner.
RUN groupadd --gid 10001 ralph \
    && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /data/home ralph \
    && install -d -m 1777 -o ralph -g ralph /data/home /data/ralph /data/project \
    && git config --system --add safe.directory /data/project
COPY --from=agents /opt/agents /opt/agents
COPY --from=build /out/bin/ /usr/local/bin/
# The agents come last, so that their Node does not displace the one in BASE.
ENV HOME=/data/home \
    RALPH_HOME=/data/ralph \
    LANG=C.UTF-8 \
    PATH=$PATH:/opt/agents/bin
# A number, since Kubernetes cannot check runAsNonRoot against a name.
USER 10001:10001
WORKDIR /data/project
# Give a run `--in-place`. It cannot go here, since commands such as `receipt` do not take it.
# PID 1 has to reap orphans, and loses any TERM for which it has no handler yet.
ENTRYPOINT ["tini", "--", "ralph"]
