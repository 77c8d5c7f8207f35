// esbuild turns an async generator into a plain one, which yields an __await where it awaited.
// Its own driver skips a finally block that awaits, and loses items when calls of next overlap.
(() => {
  /** @typedef {"next" | "throw" | "return"} Method */

  /**
   * Runs a generator up to its next real yield.
   * @param {Generator} generator
   * @param {Method} method
   * @param {any} value
   */
  async function advance(generator, method, value) {
    for (;;) {
      const step = generator[method](value);
      const awaits = step.value instanceof __await;
      const delegates = awaits && step.value[1];
      try {
        value = await (awaits ? step.value[0] : step.value);
        if (!awaits) return { value, done: step.done };
        method = delegates && method === "return" ? "return" : "next";
      } catch (error) {
        method = "throw";
        value = error;
      }
    }
  }

  class AsyncGenerator {
    #generator;
    /** @type {Promise<unknown>} */
    #latest = Promise.resolve();
    #unanswered = 0;

    /** @param {Generator} generator */
    constructor(generator) {
      this.#generator = generator;
    }

    /**
     * @param {Method} method
     * @param {unknown} value
     */
    #enqueue(method, value) {
      const run = () => advance(this.#generator, method, value);
      const answer = this.#unanswered++ > 0 ? this.#latest.then(run) : run();
      const answered = () => this.#unanswered--;
      this.#latest = answer.then(answered, answered);
      return answer;
    }

    /** @param {unknown} value */
    next(value) {
      return this.#enqueue("next", value);
    }

    /** @param {unknown} error */
    throw(error) {
      return this.#enqueue("throw", error);
    }

    /** @param {unknown} value */
    return(value) {
      return this.#enqueue("return", value);
    }

    [Symbol.asyncIterator]() {
      return this;
    }

    get [Symbol.toStringTag]() {
      return "AsyncGenerator";
    }
  }

  return {
    /**
     * @param {unknown} self
     * @param {unknown[]} args
     * @param {(...args: unknown[]) => Generator} body
     */
    __asyncGenerator: (self, args, body) => new AsyncGenerator(body.apply(self, args)),
  };
});
