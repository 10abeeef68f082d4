// Asks the worker again and again, and keeps its last answer and when the next is due.

const TIMEOUT_MS = 30e3;

// Null if the worker knows that there is no such thing.
export async function get(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  const response = await fetch(`api/${path}?${new URLSearchParams(given)}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (response.status === 404) return null;
  if (!response.ok) throw new Error(`${path}: ${response.statusText}`);
  return response.json();
}

export class Poll {
  answer = null;
  failed = false;
  dueAt = Date.now();
  #round = 0;
  #timer;

  // `waitMs` gives the pause after an answer.
  constructor(ask, waitMs, onChange) {
    Object.assign(this, { ask, waitMs, onChange });
    // A hidden page asks nothing, which is not the worker's fault.
    document.addEventListener("visibilitychange", () => {
      this.dueAt = Date.now();
      if (!document.hidden) this.now();
    });
  }

  // An answer that is still on its way is dropped, as it may be about what was picked before.
  async now() {
    clearTimeout(this.#timer);
    const round = ++this.#round;
    const [outcome] = await Promise.allSettled([this.ask()]);
    if (round !== this.#round) return;
    this.failed = outcome.status === "rejected";
    this.answer = outcome.value ?? this.answer;
    if (this.failed) console.warn(outcome.reason);
    const waitMs = this.waitMs(outcome.value);
    this.dueAt = Date.now() + waitMs;
    this.#timer = setTimeout(() => document.hidden || this.now(), waitMs);
    await this.onChange();
  }
}
