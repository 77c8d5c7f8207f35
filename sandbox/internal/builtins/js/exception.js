(() => {
  /** @type {Record<string, number>} */
  const legacyCodes = {
    IndexSizeError: 1,
    InvalidCharacterError: 5,
    NotFoundError: 8,
    NotSupportedError: 9,
    InvalidStateError: 11,
    SyntaxError: 12,
    InvalidAccessError: 15,
    TypeMismatchError: 17,
    SecurityError: 18,
    NetworkError: 19,
    AbortError: 20,
    QuotaExceededError: 22,
    TimeoutError: 23,
    DataCloneError: 25,
  };

  class DOMException extends Error {
    /** @param {string | {name?: string, cause?: unknown}} options */
    constructor(message = "", options = "Error") {
      super(message, typeof options === "object" ? options : undefined);
      const name = typeof options === "object" ? (options.name ?? "Error") : String(options);
      Object.defineProperty(this, "name", { value: name, writable: true, configurable: true });
    }
    get code() {
      return legacyCodes[this.name] ?? 0;
    }
  }

  return { DOMException };
});
