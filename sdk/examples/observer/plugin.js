// An observer: it posts a run's news to Slack. The run never waits for it.

/** @import { Observer } from "#ralph" */
import { service } from "#ralph";

/**
 * Escapes Slack's markup, so that an agent's words cannot make a link or call `<!channel>`.
 * @param {string} text
 */
function escape(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

/** @type {Observer["observe"]} */
export function observe(events) {
  // Only the events that a person would want to hear of have a summary.
  const news = events.filter((event) => event.summary !== undefined);
  if (news.length === 0) return;
  const base = service.setting("base_url", "https://hooks.slack.com").replace(/\/+$/, "");
  // The host puts the webhook's secret in place of `{key}`.
  const url = `${base}/services/{key}`;
  const text = escape(news.map(({ project, summary }) => `${project}: ${summary}`).join("\n"));
  service.send({ method: "POST", url, json: { text } }).throwForStatus();
}
