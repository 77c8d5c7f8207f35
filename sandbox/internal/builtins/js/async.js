(() => ({
  /** @param {() => void} callback */
  queueMicrotask(callback) {
    if (typeof callback !== "function") throw new TypeError('The "callback" argument must be of type function');
    Promise.resolve().then(() => void callback());
  },

  /**
   * @param {any} items
   * @param {(item: unknown, index: number) => unknown} [map]
   * @param {unknown} [thisArg]
   */
  async fromAsync(items, map, thisArg) {
    if (map !== undefined && typeof map !== "function") throw new TypeError(`${String(map)} is not a function`);
    const iterable = items[Symbol.asyncIterator] || items[Symbol.iterator] ? items : Array.from(items);
    /** @type {unknown[]} */
    const all = [];
    for await (const item of iterable) all.push(map ? await map.call(thisArg, item, all.length) : item);
    return all;
  },
}));
