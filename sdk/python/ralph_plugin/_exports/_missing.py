"""Explains what a running plugin lacks, such as a network, and what to use in its place."""

NETWORK = (
    "a plugin has no network of its own. Use `service.send` in a work source or an observer, or "
    "`attempt.post` in an agent, and grant the host under `grants.keys` in `plugin.toml`"
)
PROGRAMS = (
    "a plugin cannot start a program itself. Use `service.run_program` in a work source, or "
    "`attempt.run_program` in an agent, and grant it under `grants.programs` in `plugin.toml`"
)
SLEEP = "a plugin cannot sleep, and its clock stands still. An agent can use `attempt.sleep`"
FILES = (
    "a running plugin has no files. Use `run.read_file` in a policy, router or guard, or "
    "`service.read_file` in a work source"
)

# By the interpreter's audit events, which every library that tries one of these goes through.
EXPLANATIONS = {
    "http.client.connect": NETWORK,
    "socket.__new__": NETWORK,
    "socket.getaddrinfo": NETWORK,
    "socket.gethostbyname": NETWORK,
    "urllib.Request": NETWORK,
    "os.system": PROGRAMS,
    "subprocess.Popen": PROGRAMS,
    "time.sleep": SLEEP,
}


def refuse(event: str, _: object) -> None:
    """An audit hook, which raises an `OSError` that explains what cannot work anyway."""
    if event in EXPLANATIONS:
        raise PermissionError(EXPLANATIONS[event])


def hint(error: BaseException) -> str | None:
    """Returns advice for an uncaught exception that comes of having no files."""
    if isinstance(error, ModuleNotFoundError):
        return "import it at the top of the file"
    # A host's name is encoded before the audit event, with a codec that is in a file.
    if isinstance(error, LookupError) and str(error) == "unknown encoding: idna":
        return NETWORK
    return FILES if isinstance(error, OSError) and error.filename else None
