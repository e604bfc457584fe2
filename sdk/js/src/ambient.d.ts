// Declarations of what the build provides.

/** The author's `plugin.js`, by way of the project's `package.json`. */
declare module "#plugin";

/**
 * `FILE:LINE` for each line of the bundle that is not the SDK's. `rolldown.config.js` fills it in.
 */
declare const AUTHORS_LINES: Record<string, string | undefined>;
