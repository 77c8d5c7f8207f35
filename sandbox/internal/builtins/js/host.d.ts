// Each script here evaluates to a function that takes the Host and returns its globals.

type Encoding = "utf8" | "utf16le" | "latin1" | "windows1252" | "ascii" | "hex" | "base64" | "base64url";

type URLField = "protocol" | "username" | "password" | "host" | "hostname" | "port" | "pathname" | "search" | "hash";
type URLFields = Record<URLField | "href", string>;

/** What host.go provides. */
interface Host {
  started: number;
  now(): number;
  random(bytes: Uint8Array): void;
  setTimer(ms: number, fire: () => void): void;
  encode(text: string, encoding: Encoding): ArrayBuffer;
  decode(bytes: Uint8Array, encoding: Encoding): string;
  isUTF8(bytes: Uint8Array): boolean;
  /** Null if the algorithm is unknown. */
  digest(algorithm: string, bytes: Uint8Array): ArrayBuffer | null;
  /** Null if the URL is invalid. */
  parseURL(input: string, base?: string): URLFields | null;
  changeURL(href: string, field: URLField, value: string): URLFields;
}

declare const DOMException: new (message: string, name: string) => Error;
declare function queueMicrotask(callback: () => void): void;
/** esbuild's mark for an await: the value, and whether it is a step of `yield*`. */
declare const __await: new () => { 0: unknown; 1: unknown };
