/**
 * Runs an idiom on fresh data. It awaits mark just before and just after, and returns a hash of the result.
 *
 * @param {(data: object) => unknown} idiom
 * @param {string[]} inputs the names of the data that it needs
 * @param {number} n how many items each has
 * @param {string} letter one that every line and name holds
 * @param {() => unknown} mark
 */
async function measure(idiom, inputs, n, letter, mark) {
  /** @type {<T>(make: (x: number) => T) => T[]} */
  const shuffled = make => Array.from({ length: n }, (_, i) => make((i * 7919) % n))
  /** @type {(x: number) => string} */
  const name = x => `${["Anna", "bert", "Carl", "dora", "Emil"][x % 5]} M${letter}ller ${x}`
  /** @type {(x: number) => string} */
  const date = x => new Date(1.77e12 + x * 6e4).toISOString()
  const lines = () => shuffled(x => `${date(x)} ${x % 7 ? "INFO" : "ERROR"} ${name(x % 300)} paid id=${x}`)
  /** @type {Record<string, () => unknown>} */
  const makers = {
    lines,
    text: () => lines().join("\n"),
    names: () => shuffled(name),
    dates: () => shuffled(date),
    numbers: () => shuffled(x => x),
    rows: () => shuffled(id => ({ id, name: name(id), status: ["open", "paid", "void"][id % 3], total: id / 4, at: date(id), tags: ["a", "b"] })),
  }
  const data = { n, ...Object.fromEntries(inputs.map(input => [input, makers[input]()])) }
  await mark()
  const result = await idiom(data)
  await mark()
  const json = JSON.stringify(result)
  const hash = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(json))
  return new Uint8Array(hash).join()
}
