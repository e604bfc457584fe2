// The entry module of the world `tracker-plugin`, which calls the author's `plugin.js`.

/** @import * as wit from "ralph:plugin/tracker@1.1.0" */
/** @import { Story, Tracker } from "../types.js" */
import * as trackerHost from "ralph:plugin/tracker-host@1.1.0";
import { load, reporting } from "../boundary.js";
import { checked, toJson, toU64 } from "../convert.js";
import { link } from "../tracker.js";

/** @type {Tracker} */
const plugin = await load("tracker", [["read"], ["describe"], ["update"]]);
link.connect(trackerHost);

/** @type {typeof wit} */
export const tracker = {
  read: (fileName, content) =>
    reporting(() => {
      const backlog = plugin.read(fileName, content);
      if (!backlog) return undefined;
      const { stories, qualityGates } = checked("the backlog", backlog, {
        title: "string",
        stories: "list",
      });
      return { ...backlog, qualityGates: qualityGates ?? [], stories: stories.map(storyToHost) };
    }),
  describe: (content, id) => reporting(() => toJson(plugin.describe(content, id))),
  update: (content, id, update) =>
    reporting(() => {
      const updated = plugin.update(content, id, update);
      if (typeof updated !== "string") throw new TypeError("`update` must return the file's text");
      return updated;
    }),
};

/**
 * @param {Story} story
 * @returns {wit.Story}
 */
function storyToHost(story) {
  checked("a story", story, { id: "string", title: "string", status: "string", terms: "number" });
  return { ...story, dependsOn: story.dependsOn ?? [], terms: toU64(story.terms) };
}
