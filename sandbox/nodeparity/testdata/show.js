// Runs a snippet and writes its outcome as one line that tells apart what JSON would not.
async function outcome(snippet) {
  const show = (value) => {
    if (typeof value === "string") return JSON.stringify(value).replace(/[\u00a0\u2009\u202f\u2028\ufeff]/g, (c) => `\\u{${c.charCodeAt(0).toString(16)}}`);
    if (typeof value === "bigint") return `${value}n`;
    if (typeof value !== "object" || value === null) return Object.is(value, -0) ? "-0" : String(value);
    if (value instanceof Date) return `Date(${value.toJSON()})`;
    if (value instanceof Error || value instanceof RegExp) return String(value);
    if (Array.isArray(value)) return `[${Array.from(value, show).join(", ")}]`;
    if (value[Symbol.iterator]) return value.constructor.name + show([...value]);
    return `{${Object.entries(value).map(([key, item]) => `${key}: ${show(item)}`).join(", ")}}`;
  };
  try {
    return show(await snippet());
  } catch (error) {
    return `throws ${error.name}`;
  }
}
