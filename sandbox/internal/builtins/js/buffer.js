((/** @type {Host} */ host) => {
  /** @type {Map<string, Encoding>} */
  const encodings = new Map([
    ["utf8", "utf8"],
    ["utf-8", "utf8"],
    ["utf16le", "utf16le"],
    ["utf-16le", "utf16le"],
    ["ucs2", "utf16le"],
    ["ucs-2", "utf16le"],
    ["latin1", "latin1"],
    ["binary", "latin1"],
    ["ascii", "ascii"],
    ["hex", "hex"],
    ["base64", "base64"],
    ["base64url", "base64url"],
  ]);

  /** @param {unknown} name */
  function encodingOf(name) {
    const encoding = encodings.get(String(name || "utf8").toLowerCase());
    if (!encoding) throw new TypeError(`Unknown encoding: ${name}`);
    return encoding;
  }

  /**
   * @param {string | number | Uint8Array} value
   * @param {unknown} [encoding]
   */
  function bytesOf(value, encoding) {
    if (typeof value === "string") return new Uint8Array(host.encode(value, encodingOf(encoding)));
    return value instanceof Uint8Array ? value : Uint8Array.of(value);
  }

  /**
   * Node lets the encoding take the place of any optional position before it.
   * @param {unknown[]} args
   * @returns {[encoding: unknown, first?: number, second?: number]}
   */
  function encodingFirst(args) {
    const encoding = typeof args.at(-1) === "string" ? args.pop() : undefined;
    return [encoding, /** @type {number} */ (args[0]), /** @type {number} */ (args[1])];
  }

  // Buffer's methods have other signatures than those they override.
  const Bytes = /** @type {new (...args: any[]) => any} */ (Uint8Array);

  class Buffer extends Bytes {
    /** @param {any[]} args */
    constructor(...args) {
      super(...(typeof args[0] === "string" ? [host.encode(args[0], encodingOf(args[1]))] : args));
    }

    /**
     * @param {any} source
     * @param {unknown[]} rest
     */
    static from(source, ...rest) {
      if (typeof source === "string" || source instanceof ArrayBuffer) return new Buffer(source, ...rest);
      if (source?.type === "Buffer" && Array.isArray(source.data)) return new Buffer(source.data);
      if (typeof source === "object" && source?.length !== undefined) return new Buffer(source);
      throw new TypeError("The first argument must be of type string or an instance of Buffer, ArrayBuffer, or Array or an Array-like Object.");
    }

    /**
     * @param {number} size
     * @param {string | number | Uint8Array} [fill]
     */
    static alloc(size, fill, encoding = "utf8") {
      if (typeof size !== "number") throw new TypeError('The "size" argument must be of type number');
      return fill === undefined ? new Buffer(size) : new Buffer(size).fill(fill, encoding);
    }

    /** @param {number} size */
    static allocUnsafe(size) {
      return Buffer.alloc(size);
    }

    /** @param {Uint8Array[]} list */
    static concat(list, size = list.reduce((sum, bytes) => sum + bytes.length, 0)) {
      const all = new Buffer(size);
      let at = 0;
      for (const bytes of list) at += Buffer.prototype.copy.call(bytes, all, at);
      return all;
    }

    /**
     * @param {string | ArrayBuffer | ArrayBufferView} value
     * @param {string} [encoding]
     */
    static byteLength(value, encoding) {
      const length = (typeof value === "string" ? bytesOf(value, encoding) : value)?.byteLength;
      if (length === undefined) throw new TypeError('The "string" argument must be of type string or an instance of Buffer or ArrayBuffer');
      return length;
    }

    /** @param {unknown} value */
    static isBuffer(value) {
      return value instanceof Buffer;
    }

    /** @param {unknown} name */
    static isEncoding(name) {
      return encodings.has(String(name).toLowerCase());
    }

    /**
     * @param {Buffer} a
     * @param {Buffer} b
     */
    static compare(a, b) {
      for (let i = 0; i < a.length && i < b.length; i++) if (a[i] !== b[i]) return Math.sign(a[i] - b[i]);
      return Math.sign(a.length - b.length);
    }

    /** @param {Buffer} other */
    compare(other, otherStart = 0, otherEnd = other.length, start = 0, end = this.length) {
      return Buffer.compare(this.subarray(start, end), other.subarray(otherStart, otherEnd));
    }

    /** @param {Buffer} other */
    equals(other) {
      return this.compare(other) === 0;
    }

    toString(encoding = "utf8", start = 0, end = this.length) {
      return host.decode(this.subarray(Math.max(start, 0), Math.max(end, 0)), encodingOf(encoding));
    }

    toJSON() {
      return { type: "Buffer", data: [...this.values()] };
    }

    slice(start = 0, end = this.length) {
      return this.subarray(start, end);
    }

    /** @param {Buffer} target */
    copy(target, at = 0, start = 0, end = this.length) {
      const bytes = this.subarray(start, end).subarray(0, Math.max(target.length - at, 0));
      if (bytes.length > 0) target.set(bytes, at);
      return bytes.length;
    }

    /**
     * @param {string} text
     * @param {unknown[]} rest
     */
    write(text, ...rest) {
      const [encoding, at = 0, most = Infinity] = encodingFirst(rest);
      const bytes = new Buffer(text, encoding);
      let count = Math.min(bytes.length, most, this.length - at);
      // Only whole characters are written.
      if (encodingOf(encoding) === "utf16le") count -= count % 2;
      while (encodingOf(encoding) === "utf8" && (bytes[count] & 0xc0) === 0x80) count--;
      return bytes.copy(this, at, 0, count);
    }

    /**
     * @param {string | number | Uint8Array} value
     * @param {unknown[]} rest
     */
    fill(value, ...rest) {
      const [encoding, start = 0, end = this.length] = encodingFirst(rest);
      const bytes = bytesOf(value, encoding);
      if (bytes.length <= 1) return super.fill(bytes[0], start, end);
      for (let i = start; i < end; i++) this[i] = bytes[(i - start) % bytes.length];
      return this;
    }

    /**
     * @param {string | number | Uint8Array} value
     * @param {unknown[]} rest
     */
    indexOf(value, ...rest) {
      const [encoding, from = 0] = encodingFirst(rest);
      return this.toString("latin1").indexOf(host.decode(bytesOf(value, encoding), "latin1"), from < 0 ? from + this.length : from);
    }

    /**
     * @param {string | number | Uint8Array} value
     * @param {unknown[]} rest
     */
    lastIndexOf(value, ...rest) {
      const [encoding, from = Infinity] = encodingFirst(rest);
      return this.toString("latin1").lastIndexOf(host.decode(bytesOf(value, encoding), "latin1"), from < 0 ? from + this.length : from);
    }

    /**
     * @param {string | number | Uint8Array} value
     * @param {unknown[]} rest
     */
    includes(value, ...rest) {
      return this.indexOf(value, ...rest) >= 0;
    }
  }

  /**
   * Adds a pair of methods such as readUInt16BE and writeUInt16BE.
   * @param {string} name
   * @param {string} type as DataView names it
   */
  function addAccessors(name, type) {
    const size = Number(type.slice(type.endsWith("8") ? -1 : -2)) / 8;
    const little = name.endsWith("LE");
    /** @type {(buffer: Buffer) => any} */
    const view = (buffer) => new DataView(buffer.buffer, buffer.byteOffset, buffer.length);
    const methods = {
      /** @this {Buffer} */
      read(at = 0) {
        return view(this)[`get${type}`](at, little);
      },
      /**
       * @this {Buffer}
       * @param {number | bigint} value
       */
      write(value, at = 0) {
        const limit = 2 ** (8 * size);
        const least = type.includes("Uint") ? 0 : -limit / 2;
        if (!type.startsWith("Float") && (value < least || value >= least + limit)) {
          throw new RangeError(`The value of "value" is out of range for ${name}. Received ${value}`);
        }
        view(this)[`set${type}`](at, value, little);
        return at + size;
      },
    };
    for (const spelling of [name, name.replace("UInt", "Uint")]) {
      Buffer.prototype[`read${spelling}`] = methods.read;
      Buffer.prototype[`write${spelling}`] = methods.write;
    }
  }

  addAccessors("Int8", "Int8");
  addAccessors("UInt8", "Uint8");
  for (const order of ["BE", "LE"]) {
    for (const name of ["Int16", "UInt16", "Int32", "UInt32", "BigInt64", "BigUInt64"]) addAccessors(name + order, name.replace("UInt", "Uint"));
    addAccessors(`Float${order}`, "Float32");
    addAccessors(`Double${order}`, "Float64");
  }

  return { Buffer };
});
