((/** @type {Host} */ host) => {
  /** @typedef {((event: Event) => void) | {handleEvent(event: Event): void}} Listener */

  /** @type {WeakSet<Event>} */
  const stopped = new WeakSet();

  class Event {
    /** @type {EventTarget | null} */
    target = null;
    defaultPrevented = false;
    /**
     * @param {string} type
     * @param {{cancelable?: boolean}} [options]
     */
    constructor(type, options) {
      this.type = String(type);
      this.cancelable = Boolean(options?.cancelable);
    }
    preventDefault() {
      this.defaultPrevented = this.cancelable;
    }
    stopImmediatePropagation() {
      stopped.add(this);
    }
  }

  class EventTarget {
    /** @type {{type: string, listener: Listener, once?: boolean}[]} */
    #entries = [];

    /**
     * @param {string} type
     * @param {Listener} listener
     * @param {{once?: boolean, signal?: AbortSignal}} [options]
     */
    addEventListener(type, listener, options) {
      if (!listener || options?.signal?.aborted) return;
      if (this.#entries.some((entry) => entry.type === type && entry.listener === listener)) return;
      this.#entries.push({ type, listener, once: options?.once });
      options?.signal?.addEventListener("abort", () => this.removeEventListener(type, listener));
    }

    /**
     * @param {string} type
     * @param {Listener} listener
     */
    removeEventListener(type, listener) {
      this.#entries = this.#entries.filter((entry) => entry.type !== type || entry.listener !== listener);
    }

    /** @param {Event} event */
    dispatchEvent(event) {
      event.target = this;
      for (const entry of this.#entries.filter(({ type }) => type === event.type)) {
        if (stopped.has(event) || !this.#entries.includes(entry)) continue;
        const { type, listener, once } = entry;
        if (once) this.removeEventListener(type, listener);
        try {
          if (typeof listener === "function") listener.call(this, event);
          else listener.handleEvent(event);
        } catch (error) {
          Promise.reject(error); // uncaught, as in Node, while the other listeners still run
        }
      }
      return !event.defaultPrevented;
    }
  }

  /** @type {WeakMap<AbortSignal, unknown>} */
  const reasons = new WeakMap();

  /**
   * @param {AbortSignal} signal
   * @param {unknown} reason
   */
  function abort(signal, reason = new DOMException("This operation was aborted", "AbortError")) {
    if (signal.aborted) return;
    reasons.set(signal, reason);
    signal.dispatchEvent(new Event("abort"));
  }

  class AbortSignal extends EventTarget {
    /** @type {Listener | null} */
    #onabort = null;

    get aborted() {
      return reasons.has(this);
    }
    get reason() {
      return reasons.get(this);
    }
    get onabort() {
      return this.#onabort;
    }
    set onabort(listener) {
      if (this.#onabort) this.removeEventListener("abort", this.#onabort);
      if (listener) this.addEventListener("abort", listener);
      this.#onabort = listener;
    }
    throwIfAborted() {
      if (this.aborted) throw this.reason;
    }

    /** @param {unknown} [reason] */
    static abort(reason) {
      const signal = new AbortSignal();
      abort(signal, reason);
      return signal;
    }

    /** @param {number} ms */
    static timeout(ms) {
      if (typeof ms !== "number" || !(ms >= 0)) throw new TypeError('The "delay" argument must be a number, 0 or more');
      const signal = new AbortSignal();
      host.setTimer(ms, () => abort(signal, new DOMException("The operation was aborted due to timeout", "TimeoutError")));
      return signal;
    }

    /** @param {Iterable<AbortSignal>} sources */
    static any(sources) {
      const signal = new AbortSignal();
      for (const source of sources) {
        if (source.aborted) abort(signal, source.reason);
        else source.addEventListener("abort", () => abort(signal, source.reason));
      }
      return signal;
    }
  }

  class AbortController {
    #signal = new AbortSignal();

    get signal() {
      return this.#signal;
    }
    /** @param {unknown} [reason] */
    abort(reason) {
      abort(this.#signal, reason);
    }
  }

  return { Event, EventTarget, AbortSignal, AbortController };
});
