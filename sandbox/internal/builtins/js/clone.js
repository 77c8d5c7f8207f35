(() => {
  const errorClasses = [EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError];
  const boxes = [Number, String, Boolean, BigInt];
  const opaque = [Promise, WeakMap, WeakSet, Symbol];

  /** @param {string} what */
  const refusal = (what) => new DOMException(`${what} could not be cloned.`, "DataCloneError");

  /**
   * Copies an object, except for the other objects that it holds.
   * @param {any} value
   * @returns {any}
   */
  function shell(value) {
    if (Array.isArray(value)) return new Array(value.length);
    if (Object.getPrototypeOf(value) === Object.prototype) return {};
    if (value instanceof Date) return new Date(value.getTime());
    if (value instanceof Map) return new Map();
    if (value instanceof Set) return new Set();
    if (value instanceof RegExp) return new RegExp(value.source, value.flags);
    if (value instanceof ArrayBuffer) return value.slice(0);
    if (value instanceof Error) {
      const Class = errorClasses.find((candidate) => candidate.name === value.name) ?? Error;
      return Object.assign(new Class(value.message), { stack: value.stack });
    }
    if (boxes.some((Class) => value instanceof Class)) return Object(value.valueOf());
    if (opaque.some((Class) => value instanceof Class)) throw refusal(`#<${value[Symbol.toStringTag]}>`);
    return {};
  }

  /**
   * @param {any} value
   * @param {Map<object, unknown>} copies
   * @returns {any}
   */
  function clone(value, copies) {
    if (typeof value === "function" || typeof value === "symbol") throw refusal(String(value));
    if (typeof value !== "object" || value === null) return value;
    if (copies.has(value)) return copies.get(value);
    const copy = ArrayBuffer.isView(value) ? cloneView(value, copies) : shell(value);
    copies.set(value, copy);
    if (Array.isArray(copy) || Object.getPrototypeOf(copy) === Object.prototype) {
      for (const key of Object.keys(value)) {
        const item = clone(value[key], copies);
        if (key !== "__proto__") copy[key] = item;
        else Object.defineProperty(copy, key, { value: item, writable: true, enumerable: true, configurable: true });
      }
    } else if (copy instanceof Map) {
      for (const [key, item] of value) copy.set(clone(key, copies), clone(item, copies));
    } else if (copy instanceof Set) {
      for (const item of value) copy.add(clone(item, copies));
    } else if (copy instanceof Error && Object.hasOwn(value, "cause")) {
      Object.defineProperty(copy, "cause", { value: clone(value.cause, copies), writable: true, configurable: true });
    }
    return copy;
  }

  /**
   * @param {any} view
   * @param {Map<object, unknown>} copies
   */
  function cloneView(view, copies) {
    let Class = view.constructor;
    while (Class.name !== view[Symbol.toStringTag]) Class = Object.getPrototypeOf(Class); // a Buffer becomes a Uint8Array
    return new Class(clone(view.buffer, copies), view.byteOffset, view.length ?? view.byteLength);
  }

  return {
    /**
     * @param {unknown} value
     * @param {{transfer?: unknown[]}} [options]
     */
    structuredClone(value, options) {
      if (options?.transfer?.length) throw new TypeError("structuredClone does not support transfer; leave it out to copy");
      return clone(value, new Map());
    },
  };
});
