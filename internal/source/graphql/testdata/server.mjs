// Serves the schema in a file with the reference implementation, on loopback, until stdin closes.
// A field with no resolver below gets a made-up value, and a connection insists on a page size, as GitHub's do.
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { json } from "node:stream/consumers";

const gql = createRequire(new URL("../../../../interop/", import.meta.url))("graphql");
const text = readFileSync(process.argv[2], "utf8");
const schema = text.startsWith("{") ? gql.buildClientSchema(JSON.parse(text), { assumeValid: true }) : gql.buildSchema(text);

const books = ["Emma", "Ulysses", "Dracula"].map((title, i) => ({ id: i + 1, title, reviews: ({ language }) => [`${title} in ${language}`] }));
const lent = new Set();
const library = {
  book: ({ id }) => ({ ...books[id - 1], author: () => { throw new Error("The author is private"); } }),
  books: ({ first, after }) => {
    const start = Number(after ?? 0);
    return { nodes: books.slice(start, start + first), pageInfo: { hasNextPage: start + first < books.length, endCursor: start + first } };
  },
  lend: ({ input }) => {
    if (lent.has(input.book)) throw new Error(`Already lent for ${input.days} days`);
    return Boolean(lent.add(input.book));
  },
};

let turn = 0;
function madeUp(type) {
  if (!gql.isNonNullType(type) && ++turn % 7 === 0) return null;
  type = gql.getNullableType(type);
  if (gql.isListType(type)) return [madeUp(type.ofType), madeUp(type.ofType)];
  if (gql.isEnumType(type)) return type.getValues()[0].value;
  if (gql.isScalarType(type)) return { Int: 1, Float: 1.5, Boolean: true }[type.name] ?? "text";
  const members = gql.isAbstractType(type) ? schema.getPossibleTypes(type) : [type];
  return { __typename: members[turn % members.length].name };
}

function fieldResolver(source, args, context, info) {
  const field = info.parentType.getFields()[info.fieldName];
  if (field.args.some((a) => a.name === "first") && /Connection$/.test(gql.getNamedType(field.type).name) && !args.first && !args.last) {
    throw new Error(`${info.fieldName} needs first or last`);
  }
  const declarations = [field, ...info.parentType.getInterfaces().flatMap((i) => i.getFields()[field.name] ?? [])];
  if (info.path.prev && declarations.every((d) => d.deprecationReason)) throw new Error(`${field.name} is deprecated`);
  return info.fieldName in source ? gql.defaultFieldResolver(source, args, context, info) : madeUp(info.returnType);
}

const server = createServer(async (request, response) => {
  const { query, variables } = await json(request);
  const result = await gql.graphql({ schema, source: query, variableValues: variables, rootValue: library, fieldResolver });
  response.setHeader("Content-Type", "application/json").end(JSON.stringify(result));
}).listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}/graphql`));
process.stdin.resume().on("end", () => process.exit());
