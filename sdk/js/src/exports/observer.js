// The entry module of the world `observer-plugin`, which calls the author's `plugin.js`.

/** @import { Observer } from "../types.js" */
import * as serviceHost from "ralph:plugin/service-host@1.1.0";
import { load, reporting } from "../boundary.js";
import { link } from "../service.js";

/** @type {Observer} */
const plugin = await load("observer", [["observe"]]);
link.connect(serviceHost);

/** @type {typeof import("ralph:plugin/observer@1.1.0")} */
export const observer = {
  observe: (events) =>
    reporting(() => {
      plugin.observe(events.map((event) => ({ ...event, details: JSON.parse(event.details) })));
    }),
};
