/** An endpoint's cookies, which last for one conversation. */

import { randomUUID } from "node:crypto";
import type { Plan, Plugins } from "../../../eval.ts";

type Jar = Map<string, string>;

declare module "../../../eval.ts" {
  interface ModelRequest {
    cookies?: Jar;
  }
  interface TrialRecord {
    /** The reply began a session. */
    sets_cookies?: boolean;
  }
}

/** A conversation has one address, so a cookie's domain and path decide nothing. */
export function keepCookies(jar: Jar, headers: string[]): void {
  for (const header of headers) {
    const [, name = "", value] = /^\s*([^=;]+?)\s*=\s*([^;]*)/.exec(header) ?? [];
    const [maxAge, expires] = ["max-age", "expires"].map(
      (key) => new RegExp(`;\\s*${key}=([^;]*)`, "i").exec(header)?.[1],
    );
    const isOver = maxAge ? Number(maxAge) <= 0 : Date.parse(expires ?? "") <= Date.now();
    if (isOver) jar.delete(name);
    else if (name) jar.set(name, value.trim());
  }
}

/** The entry's own cookies, but for those that the endpoint has set since. */
export function cookieHeader(jar: Jar, own = ""): string {
  const kept = own.split(/;\s*/).filter((pair) => pair && !jar.has(pair.split("=")[0]));
  return [...kept, ...Array.from(jar, (pair) => pair.join("="))].join("; ");
}

/** A stored turn cannot stand in for one of a session, which the application must see itself. */
const withJar =
  (hold: Plugins["conversations"][number]): typeof hold =>
  (task, opening, ask) => {
    const cookies: Jar = new Map();
    return hold(task, opening, async (request) => {
      const askAnew = () => ask({ ...request, cookies, script: randomUUID() });
      if (cookies.size > 0) return askAnew();
      const turn = await ask({ ...request, cookies });
      return "sets_cookies" in turn && cookies.size === 0 ? askAnew() : turn;
    });
  };

export function withCookies(plan: Plan): Plan | undefined {
  if (!plan.contestants.some(({ entry }) => entry.url)) return undefined;
  return { ...plan, plugins: { ...plan.plugins, conversations: plan.plugins.conversations.map(withJar) } };
}
