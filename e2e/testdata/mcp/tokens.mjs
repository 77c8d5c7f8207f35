// Counts the tokens that a model reads, with o200k_base. Input: a JSON object of texts. Output: their counts.
import { createRequire } from "node:module"
import { json } from "node:stream/consumers"

const require = createRequire(new URL("../../../interop/", import.meta.url))
const { Tiktoken } = require("js-tiktoken/lite")
const ranks = require("js-tiktoken/ranks/o200k_base")
const tokenizer = new Tiktoken(ranks.default ?? ranks)

const texts = Object.entries(await json(process.stdin))
console.log(JSON.stringify(Object.fromEntries(texts.map(([name, text]) => [name, tokenizer.encode(text).length]))))
