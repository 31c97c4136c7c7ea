// Where Holdpoint is, and one HTTP exchange with it.

import { readFileSync } from "node:fs";
import { request as http, type IncomingMessage } from "node:http";
import { request as https } from "node:https";
import { text } from "node:stream/consumers";

const DEFAULT_URL = "http://127.0.0.1:8321";
// `URL` has already put the host in its usual spelling.
const LOCAL = /^((.+\.)?localhost\.?|127(\.\d+){3}|0\.0\.0\.0|\[::1?\]|\[::ffff:7f..:.+\])$/;

export interface Reply {
  status: number;
  body: string;
}

export class Server {
  readonly url: string;
  readonly #key: string;

  constructor(url?: string, apiKey?: string) {
    this.url = (url || process.env.HOLDPOINT_URL || DEFAULT_URL).replace(/\/+$/, "");
    if (!/^https?:\/\/[^@?#]+$/.test(this.url) || !URL.canParse(this.url)) {
      throw new TypeError(
        `Holdpoint's URL must be like ${DEFAULT_URL}, with a valid port, no user name and no query`,
      );
    }
    this.#key = (apiKey || keyFromEnvironment()).trim();
    if (!this.#key) {
      throw new TypeError("set HOLDPOINT_API_KEY or HOLDPOINT_API_KEY_FILE to a key whose role is `call`");
    }
    if (!/^[!-~]+$/.test(this.#key)) {
      throw new TypeError("Holdpoint's key must be one line of ASCII, without spaces");
    }
  }

  /** Not `fetch`, which cannot be told to pass by a proxy that the process has set up. */
  async send(path: string, body: string | undefined, signal: AbortSignal): Promise<Reply> {
    const url = new URL(this.url + path);
    const options = {
      method: body === undefined ? "GET" : "POST",
      headers: { authorization: `Bearer ${this.#key}`, "content-type": "application/json" },
      // A proxy would see the key, and its loopback is not ours.
      agent: LOCAL.test(url.hostname) ? false : undefined,
      signal,
    };
    const reply = await new Promise<IncomingMessage>((resolve, reject) => {
      (url.protocol === "https:" ? https : http)(url, options, resolve).on("error", reject).end(body);
    });
    return { status: reply.statusCode ?? 0, body: await text(reply) };
  }
}

function keyFromEnvironment(): string {
  const file = process.env.HOLDPOINT_API_KEY_FILE;
  return file ? readFileSync(file, "utf8") : (process.env.HOLDPOINT_API_KEY ?? "");
}
