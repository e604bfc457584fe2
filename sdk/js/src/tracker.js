// What a tracker can learn about its file, and tell about it.

/** @import * as wit from "ralph:plugin/tracker-host@1.1.0" */
/** @import { TrackerHost } from "./types.js" */
import { checked } from "./convert.js";
import { Interface } from "./interface.js";
import { configured } from "./settings.js";

/** @type {Interface<typeof wit>} */
export const link = new Interface("trackerHost", "a tracker");

/** @type {TrackerHost} */
export const trackerHost = {
  ...configured(() => link.host.settings()),
  path: () => link.host.path(),
  companion: (name) => link.host.companion(name),
  isChosen: () => link.host.isChosen(),
  resumeInProgress: () => link.host.resumeInProgress(),
  warn: (text) => link.host.warn(text),

  arrange(placements) {
    for (const placement of placements) {
      checked("a placement", placement, { id: "string", stage: "number?", skipped: "string?" });
      const stage = placement.stage ?? 0;
      // The bindings would wrap it around, and so change the order.
      if (stage >>> 0 !== stage) throw new RangeError(`a story cannot have the stage ${stage}`);
    }
    link.host.arrange(placements);
  },
};
