/**
 * Keeps a checker that blocks this process out of the calls' latencies: a reply that comes meanwhile is seen late.
 * Such a checker waits until no call would suffer. A time that it spoils all the same is unknown.
 */

import { setTimeout as sleep } from "node:timers/promises";
import { mapValues } from "radashi";
import type { Answer, Checker, Contestant, Notify, Plan, Provider } from "../../eval.ts";

/** A time may be too long by this share, or by as much as a busy machine adds to any. */
const TOLERANCE = 0.05;
const NOISE_S = 0.1;
/** What counts as a block. Our own checkers may take that long to load their code. */
const BLOCK_MS = { users: 25, own: 250 };
const TICK_MS = 5;

class Stopwatch {
  private readonly calls = new Set<{ since: number; blockedMs: number }>();
  /** For each check in progress: notes a block since it last looked. */
  private readonly watches = new Set<() => void>();
  /** The checks that wait for the calls, and how long they will block together. */
  private batch?: { ms: number; ready: Promise<void>; checks: Promise<unknown>[] };

  constructor(private readonly notify: Notify) {}

  timing(provider: Provider): Provider["ask"] {
    return async (...asked) => {
      const call = { since: performance.now(), blockedMs: 0 };
      this.calls.add(call);
      const answer = await provider.ask(...asked).finally(() => {
        for (const look of this.watches) look();
        this.calls.delete(call);
      });
      return this.withoutSpoiled(answer, call.blockedMs / 1000, (performance.now() - call.since) / 1000);
    };
  }

  private withoutSpoiled(answer: Answer, blockedS: number, elapsedS: number): Answer {
    // A time that is longer than the call, or shorter than the block, was taken by another clock.
    const isSpoiled = (time: number | null) =>
      time !== null && time <= elapsedS && time >= blockedS && blockedS > Math.max(NOISE_S, time * TOLERANCE);
    if (isSpoiled(answer.wall_clock_s)) {
      this.notify("A checker blocked this process during some calls, so their latency is unknown.");
      return { ...answer, wall_clock_s: null, latency_s: null };
    }
    return isSpoiled(answer.latency_s) ? { ...answer, latency_s: null } : answer;
  }

  /** Checks wait together and end together, so that no call starts between them. */
  private async betweenCalls<Result>(ms: number, work: () => Promise<Result>): Promise<Result> {
    const wouldSuffer = ({ since }: { since: number }) => (performance.now() - since) * TOLERANCE < batch.ms;
    const waitForCalls = async () => {
      do await sleep(TICK_MS);
      while ([...this.calls].some(wouldSuffer));
      this.batch = undefined;
    };
    this.batch ??= { ms: 0, ready: waitForCalls(), checks: [] };
    const { batch } = this;
    const check = batch.ready.then(work);
    batch.ms += ms;
    batch.checks.push(check);
    await batch.ready;
    await Promise.allSettled(batch.checks);
    return check;
  }

  watching({ run, isUsersCode }: Checker): Checker["run"] {
    const leastMs = isUsersCode ? BLOCK_MS.users : BLOCK_MS.own;
    let expectedMs = isUsersCode ? leastMs : 0; // The user's own must first show that it does not block.
    const watch = async (...given: Parameters<typeof run>) => {
      let [lookedAt, blockedMs] = [performance.now(), 0];
      const look = () => {
        const now = performance.now();
        if (now - lookedAt > leastMs) {
          blockedMs += now - lookedAt;
          for (const call of this.calls) call.blockedMs += now - Math.max(lookedAt, call.since);
        }
        lookedAt = now;
      };
      // Ours block only before they first wait.
      const timer = isUsersCode ? setInterval(look, TICK_MS).unref() : undefined;
      this.watches.add(look);
      try {
        const verdict = run(...given);
        return isUsersCode ? await verdict : verdict;
      } finally {
        look();
        clearInterval(timer);
        this.watches.delete(look);
        // One that blocks on some answers only is still expected to.
        expectedMs = Math.max(blockedMs, expectedMs > leastMs ? expectedMs * 0.9 : 0);
      }
    };
    return (...given) => (expectedMs > 0 ? this.betweenCalls(expectedMs, () => watch(...given)) : watch(...given));
  }
}

export function withTrueLatencies(plan: Plan): Plan {
  const stopwatch = new Stopwatch(plan.notify);
  const timed = (each: Contestant) =>
    each.profile.simulated ? each : { ...each, provider: { ...each.provider, ask: stopwatch.timing(each.provider) } };
  const checkers = mapValues(plan.plugins.checkers, (checker) =>
    "checks" in checker.schema.shape ? checker : { ...checker, run: stopwatch.watching(checker) },
  );
  return { ...plan, contestants: plan.contestants.map(timed), plugins: { ...plan.plugins, checkers } };
}
