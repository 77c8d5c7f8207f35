((/** @type {Host} */ host) => {
  /** @typedef {[name: string, value: string]} Pair */

  /** @param {unknown} value */
  const text = (value) => `${value}`.toWellFormed();

  /** @param {string} value */
  const escape = (value) =>
    encodeURIComponent(value).replace(/%20|[!'()~]/g, (found) => (found === "%20" ? "+" : `%${found.charCodeAt(0).toString(16).toUpperCase()}`));

  /** @param {string} value */
  const unescape = (value) =>
    value.replaceAll("+", " ").replace(/(?:%[0-9a-f]{2})+/gi, (run) => host.decode(new Uint8Array(host.encode(run.replaceAll("%", ""), "hex")), "utf8"));

  /**
   * @param {string} query
   * @returns {Pair[]}
   */
  function parseQuery(query) {
    const fields = (query[0] === "?" ? query.slice(1) : query).split("&").filter(Boolean);
    return fields.map((field) => {
      const [name, ...value] = field.split("=");
      return [unescape(name), unescape(value.join("="))];
    });
  }

  /**
   * Gives params the pairs of a URL's query, and a way to write changes back.
   * @type {(params: URLSearchParams, query: string, save: (query: string) => void) => void}
   */
  let attach;

  class URLSearchParams {
    /** @type {Pair[]} */
    #pairs;
    /** @type {((query: string) => void) | undefined} */
    #save;

    static {
      attach = (params, query, save) => {
        params.#pairs = parseQuery(query);
        params.#save = save;
      };
    }

    /** @param {any} [init] */
    constructor(init) {
      if (typeof init !== "object" || init === null) {
        this.#pairs = parseQuery(text(init ?? ""));
        return;
      }
      this.#pairs = Array.from(init[Symbol.iterator] ? init : Object.entries(init), (/** @type {any} */ entry) => {
        const pair = typeof entry === "object" ? [...entry] : [];
        if (pair.length !== 2) throw new TypeError("Each query pair must be an iterable [name, value] tuple");
        return [text(pair[0]), text(pair[1])];
      });
    }

    #changed() {
      this.#save?.(this.toString());
    }

    get size() {
      return this.#pairs.length;
    }

    /** @param {string} name */
    get(name) {
      return this.getAll(name)[0] ?? null;
    }

    /** @param {string} name */
    getAll(name) {
      name = text(name);
      return this.#pairs.filter((pair) => pair[0] === name).map((pair) => pair[1]);
    }

    /**
     * @param {string} name
     * @param {string} [value]
     */
    has(name, value) {
      return this.getAll(name).some((found) => value === undefined || found === text(value));
    }

    /**
     * @param {string} name
     * @param {string} value
     */
    append(name, value) {
      this.#pairs.push([text(name), text(value)]);
      this.#changed();
    }

    /**
     * @param {string} name
     * @param {string} value
     */
    set(name, value) {
      name = text(name);
      const first = this.#pairs.findIndex((pair) => pair[0] === name);
      this.#pairs = this.#pairs.filter((pair) => pair[0] !== name);
      this.#pairs.splice(first < 0 ? Infinity : first, 0, [name, text(value)]);
      this.#changed();
    }

    /**
     * @param {string} name
     * @param {string} [value]
     */
    delete(name, value) {
      this.#pairs = this.#pairs.filter((pair) => pair[0] !== text(name) || (value !== undefined && pair[1] !== text(value)));
      this.#changed();
    }

    sort() {
      this.#pairs.sort(([a], [b]) => Number(a > b) - Number(a < b));
      this.#changed();
    }

    /**
     * @param {(value: string, name: string, params: URLSearchParams) => void} visit
     * @param {unknown} [thisArg]
     */
    forEach(visit, thisArg) {
      for (const [name, value] of this) visit.call(thisArg, value, name, this);
    }

    *entries() {
      for (let i = 0; i < this.#pairs.length; i++) yield [...this.#pairs[i]];
    }
    *keys() {
      for (const [name] of this) yield name;
    }
    *values() {
      for (const [, value] of this) yield value;
    }
    [Symbol.iterator]() {
      return this.entries();
    }
    get [Symbol.toStringTag]() {
      return "URLSearchParams";
    }
    toString() {
      return this.#pairs.map(([name, value]) => `${escape(name)}=${escape(value)}`).join("&");
    }
  }

  /**
   * @param {unknown} input
   * @param {unknown} [base]
   */
  const parse = (input, base) => host.parseURL(`${input}`, base === undefined ? undefined : `${base}`);

  /**
   * @param {unknown} input
   * @param {unknown} [base]
   */
  function mustParse(input, base) {
    const fields = parse(input, base);
    if (!fields) throw Object.assign(new TypeError("Invalid URL"), { code: "ERR_INVALID_URL", input: `${input}` });
    return fields;
  }

  class URL {
    #fields;
    /** @type {URLSearchParams | undefined} */
    #params;

    static {
      /** @type {URLField[]} */
      const fields = ["protocol", "username", "password", "host", "hostname", "port", "pathname", "search", "hash"];
      for (const field of fields) {
        Object.defineProperty(this.prototype, field, {
          configurable: true,
          enumerable: true,
          /** @this {URL} */
          get() {
            return this.#fields[field];
          },
          /** @this {URL} */
          set(value) {
            this.#fields = host.changeURL(this.href, field, `${value}`);
            if (field === "search") this.#refreshParams();
          },
        });
      }
    }

    /**
     * @param {unknown} input
     * @param {unknown} [base]
     */
    constructor(input, base) {
      this.#fields = mustParse(input, base);
    }

    /**
     * @param {unknown} input
     * @param {unknown} [base]
     */
    static canParse(input, base) {
      return parse(input, base) !== null;
    }

    /**
     * @param {unknown} input
     * @param {unknown} [base]
     */
    static parse(input, base) {
      return URL.canParse(input, base) ? new URL(input, base) : null;
    }

    #refreshParams() {
      if (!this.#params) return;
      attach(this.#params, this.#fields.search, (query) => {
        this.#fields = host.changeURL(this.href, "search", query);
      });
    }

    get href() {
      return this.#fields.href;
    }
    set href(input) {
      this.#fields = mustParse(input);
      this.#refreshParams();
    }

    get origin() {
      const fields = this.#fields.protocol === "blob:" ? parse(this.#fields.pathname) : this.#fields;
      return fields && /^(https?|wss?|ftp):$/.test(fields.protocol) ? `${fields.protocol}//${fields.host}` : "null";
    }

    get searchParams() {
      if (!this.#params) {
        this.#params = new URLSearchParams();
        this.#refreshParams();
      }
      return this.#params;
    }

    get [Symbol.toStringTag]() {
      return "URL";
    }
    toString() {
      return this.href;
    }
    toJSON() {
      return this.href;
    }
  }

  return { URL, URLSearchParams };
});
