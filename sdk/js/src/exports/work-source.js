// The entry module of the world `work-source-plugin`, which calls the author's `plugin.js`.

/** @import * as wit from "ralph:plugin/work-source@1.1.0" */
/** @import { Item, WorkSource } from "../types.js" */
import * as serviceHost from "ralph:plugin/service-host@1.1.0";
import { load, reporting } from "../boundary.js";
import { checked, toJson } from "../convert.js";
import { link } from "../service.js";

/** @type {WorkSource} */
const plugin = await load("work source", [["listItems"], ["describe"], ["claim"], ["update"]]);
link.connect(serviceHost);

/** @type {typeof wit} */
export const workSource = {
  listItems: (cursor) =>
    reporting(() => {
      const page = plugin.listItems(cursor);
      checked("the page", page, { items: "list", next: "string?" });
      return { items: page.items.map(itemToHost), next: page.next };
    }),
  describe: (id) => reporting(() => toJson(plugin.describe(id))),
  claim: (id, at) =>
    reporting(() => {
      const isClaimed = plugin.claim(id, at);
      if (typeof isClaimed !== "boolean") throw new TypeError("`claim` must return a boolean");
      return isClaimed;
    }),
  update: (id, update) => reporting(() => void plugin.update(id, update)),
};

/**
 * @param {Item} item
 * @returns {wit.Item}
 */
function itemToHost(item) {
  checked("an item", item, {
    id: "string",
    title: "string",
    status: "string",
    word: "string?",
    reason: "string?",
    priority: "number?",
    dependsOn: "list?",
  });
  return { ...item, dependsOn: item.dependsOn ?? [] };
}
