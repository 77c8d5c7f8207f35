((/** @type {Host} */ host) => {
  /** @type {Map<string, [name: string, encoding: Encoding]>} */
  const labels = new Map();
  for (const label of ["utf-8", "utf8", "unicode-1-1-utf-8"]) labels.set(label, ["utf-8", "utf8"]);
  for (const label of ["utf-16le", "utf-16"]) labels.set(label, ["utf-16le", "utf16le"]);
  for (const label of ["windows-1252", "latin1", "iso-8859-1", "ascii", "us-ascii"]) labels.set(label, ["windows-1252", "windows1252"]);

  /** @param {ArrayBuffer | ArrayBufferView} source */
  function bytesOf(source) {
    if (source instanceof ArrayBuffer) return new Uint8Array(source);
    if (ArrayBuffer.isView(source)) return new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
    throw new TypeError("The argument must be an ArrayBuffer, a Buffer, a typed array or a DataView");
  }

  /**
   * Counts the bytes at the end that begin a character and do not finish it.
   * @param {Uint8Array} bytes
   * @param {Encoding} encoding
   */
  function unfinished(bytes, encoding) {
    if (encoding === "utf16le") {
      const odd = bytes.length % 2;
      return odd + ((bytes[bytes.length - odd - 1] & 0xfc) === 0xd8 ? 2 : 0);
    }
    for (let count = 1; encoding === "utf8" && count <= 3; count++) {
      const leadingOnes = Math.clz32(~(bytes[bytes.length - count] << 24));
      if (leadingOnes !== 1) return leadingOnes > count ? count : 0;
    }
    return 0;
  }

  class TextEncoder {
    get encoding() {
      return "utf-8";
    }
    encode(text = "") {
      return new Uint8Array(host.encode(`${text}`, "utf8"));
    }
    /**
     * @param {string} text
     * @param {Uint8Array} target
     */
    encodeInto(text, target) {
      const room = this.encode(text).subarray(0, target.length);
      const bytes = room.subarray(0, room.length - unfinished(room, "utf8"));
      target.set(bytes);
      return { read: host.decode(bytes, "utf8").length, written: bytes.length };
    }
  }

  class TextDecoder {
    #encoding;
    #held = new Uint8Array();
    #midStream = false;

    /** @param {{fatal?: boolean, ignoreBOM?: boolean}} [options] */
    constructor(label = "utf-8", options) {
      const known = labels.get(String(label).trim().toLowerCase());
      if (!known) throw new RangeError(`The "${label}" encoding is not supported; use utf-8, utf-16le or latin1`);
      this.encoding = known[0];
      this.#encoding = known[1];
      this.fatal = Boolean(options?.fatal);
      this.ignoreBOM = Boolean(options?.ignoreBOM);
    }

    /**
     * @param {ArrayBuffer | ArrayBufferView} source
     * @param {{stream?: boolean}} [options]
     */
    decode(source = new Uint8Array(), options) {
      const all = this.#afterHeld(bytesOf(source));
      const bytes = all.subarray(0, all.length - (options?.stream ? unfinished(all, this.#encoding) : 0));
      this.#held = all.slice(bytes.length);
      const text = this.#text(bytes);
      const keepBOM = this.ignoreBOM || this.#midStream;
      this.#midStream = Boolean(options?.stream) && (this.#midStream || text !== "");
      return keepBOM || text[0] !== "\ufeff" ? text : text.slice(1);
    }

    /** @param {Uint8Array} bytes */
    #afterHeld(bytes) {
      if (this.#held.length === 0) return bytes;
      const all = new Uint8Array(this.#held.length + bytes.length);
      all.set(this.#held);
      all.set(bytes, this.#held.length);
      return all;
    }

    /** @param {Uint8Array} bytes */
    #text(bytes) {
      let text = host.decode(bytes, this.#encoding);
      let valid = this.#encoding !== "utf8" || !this.fatal || host.isUTF8(bytes);
      if (this.#encoding === "utf16le") {
        if (bytes.length % 2) text += "\ud800"; // half a code unit is as ill-formed as half a pair
        valid = text.isWellFormed();
        text = text.toWellFormed();
      }
      if (this.fatal && !valid) throw new TypeError(`The encoded data was not valid for encoding ${this.encoding}`);
      return text;
    }
  }

  /** @param {string} binary */
  function btoa(binary) {
    if (/[^\0-\xff]/.test(binary)) throw new DOMException("Invalid character", "InvalidCharacterError");
    return host.decode(new Uint8Array(host.encode(`${binary}`, "latin1")), "base64");
  }

  /** @param {string} base64 */
  function atob(base64) {
    let text = `${base64}`.replace(/[\t\n\f\r ]+/g, "");
    if (text.length % 4 === 0 && text.endsWith("=")) text = text.slice(0, text.endsWith("==") ? -2 : -1);
    if (/[^A-Za-z0-9+/]/.test(text)) throw new DOMException("Invalid character", "InvalidCharacterError");
    if (text.length % 4 === 1) throw new DOMException("The string to be decoded is not correctly encoded.", "InvalidCharacterError");
    return host.decode(new Uint8Array(host.encode(text, "base64")), "latin1");
  }

  const crypto = {
    /** @param {ArrayBufferView} array */
    getRandomValues(array) {
      if (!ArrayBuffer.isView(array) || /Float|DataView/.test(Object.prototype.toString.call(array))) {
        throw new DOMException("The data argument must be an integer-type TypedArray", "TypeMismatchError");
      }
      if (array.byteLength > 65536) throw new DOMException("The requested length exceeds 65,536 bytes", "QuotaExceededError");
      host.random(bytesOf(array));
      return array;
    },

    randomUUID() {
      const bytes = new Uint8Array(16);
      host.random(bytes);
      bytes[6] = (bytes[6] & 0x0f) | 0x40; // version 4
      bytes[8] = (bytes[8] & 0x3f) | 0x80; // the standard variant
      const hex = host.decode(bytes, "hex");
      return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-${hex.slice(12, 16)}-${hex.slice(16, 20)}-${hex.slice(20)}`;
    },

    subtle: {
      /**
       * @param {string | {name: string}} algorithm
       * @param {ArrayBuffer | ArrayBufferView} data
       */
      async digest(algorithm, data) {
        const name = typeof algorithm === "string" ? algorithm : algorithm.name;
        const sum = host.digest(name.toUpperCase(), bytesOf(data));
        if (!sum) throw new DOMException("Unrecognized algorithm name; use SHA-1, SHA-256, SHA-384 or SHA-512", "NotSupportedError");
        return sum;
      },
    },
  };

  return { TextEncoder, TextDecoder, atob, btoa, crypto };
});
