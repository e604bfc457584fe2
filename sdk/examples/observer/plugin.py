"""An observer: it posts a run's news to Slack. The run never waits for it."""

from html import escape

from ralph_plugin import HttpRequest, RunEvent, service


def observe(events: list[RunEvent]) -> None:
    # Only the events that a person would want to hear of have a summary.
    lines = [f"{it.project}: {it.summary}" for it in events if it.summary is not None]
    if not lines:
        return
    base = service.setting("base_url", "https://hooks.slack.com").rstrip("/")
    # The host puts the webhook's secret in place of `{key}`.
    url = base + "/services/{key}"
    # Escaped, so that an agent's words cannot make a link or call `<!channel>`.
    text = escape("\n".join(lines), quote=False)
    service.send(HttpRequest("POST", url, json={"text": text})).raise_for_status()
