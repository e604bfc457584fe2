// How work sources and observers reach the world: granted HTTP, programs and a folder.

/** @import * as wit from "ralph:plugin/service-host@1.1.0" */
/** @import { HttpRequest, HttpResponse, Service } from "./types.js" */
import { callHost, checked, toJson } from "./convert.js";
import { Problem } from "./errors.js";
import { Interface } from "./interface.js";
import { configured } from "./settings.js";

/** The most characters of a response's body that an error quotes. */
const QUOTE_LIMIT = 300;

/** @type {Interface<typeof wit>} */
export const link = new Interface("service", "a work source or an observer");

/** @type {Service} */
export const service = {
  ...configured(() => link.host.settings()),
  send: (request) => responseOf(callHost(() => link.host.send(requestToHost(request)))),
  folder: () => link.host.folder(),
  runProgram: (program, args = []) => callHost(() => link.host.runProgram(program, args)),
  listFiles: (directory = "") => callHost(() => link.host.listFiles(directory)),
  readFile: (path) => callHost(() => link.host.readFile(path)),
  writeFile: (path, content) => callHost(() => link.host.writeFile(path, content)),
};

/**
 * Checks a request, and fills in its defaults.
 * @param {HttpRequest} request
 * @returns {wit.HttpRequest}
 */
function requestToHost(request) {
  checked("a request", request, { url: "string", method: "string?", headers: "table?" });
  const headers = Object.entries(request.headers ?? {});
  const hasJson = request.json !== undefined;
  if (hasJson && !headers.some(([name]) => name.toLowerCase() === "content-type")) {
    headers.push(["content-type", "application/json"]);
  }
  const given = hasJson ? toJson(request.json) : (request.body ?? "");
  const body = typeof given === "string" ? new TextEncoder().encode(given) : given;
  if (!(body instanceof Uint8Array)) {
    throw new TypeError("`body` of a request must be a string or bytes. Give a value as `json`");
  }
  return { method: request.method ?? "GET", url: request.url, headers, body };
}

/**
 * @param {wit.HttpResponse} response
 * @returns {HttpResponse}
 */
function responseOf({ status, headers: pairs, body }) {
  /** @type {Record<string, string>} */
  const headers = Object.create(null);
  for (const [name, value] of pairs) {
    headers[name] = name in headers ? `${headers[name]}, ${value}` : value;
  }
  /** @type {HttpResponse} */
  const response = {
    status,
    ok: status >= 200 && status < 300,
    headers,
    body,
    header: (name) => headers[name.toLowerCase()],
    text: () => new TextDecoder().decode(body),

    json() {
      try {
        return JSON.parse(response.text());
      } catch (error) {
        throw new Problem(`the server's answer is not JSON: ${error}`);
      }
    },

    throwForStatus() {
      if (response.ok) return response;
      throw new Problem(`the server answered ${status}: ${response.text().slice(0, QUOTE_LIMIT)}`);
    },
  };
  return response;
}
