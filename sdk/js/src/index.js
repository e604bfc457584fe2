// What a plugin imports as `#ralph`.

export { Failure, Problem } from "./errors.js";
export { jsonObject, termsHash } from "./json.js";
export { service } from "./service.js";
export { trackerHost } from "./tracker.js";
export { reportModel, reportOverage } from "./usage.js";
