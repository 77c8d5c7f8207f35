export {};

const part = await api.shop.getPart({ id: 1 });
const nested: number | undefined = part.parts?.[0].parts?.[0].id;
const whole = await api.shop.getPart({ id: 1, $full: true });
const link: string = whole.headers.link + whole.status + whole.body.id;
await api.shop.list();
(await api.shop.list({ $full: true })).body.length;
await api.shop.list({ status: "open" });
await api.shop.new();
await api.class.delete({ name: "x" });
await api.class.查询();
(await api.graph.book({ id: 1, $select: "author { name }" })).author.name;
(await api.graph.book({ $full: true })).errors?.length;
(await api.graph.book()).title?.length;

// @ts-expect-error: the default selection has no author
(await api.graph.book({ id: 1 })).author;
// @ts-expect-error: a number has no fields to select
await api.graph.count({ $select: "a" });
// @ts-expect-error: id is required
await api.shop.getPart();
// @ts-expect-error: id is required here too
await api.shop.getPart({ $full: true });
// @ts-expect-error: id is a number
await api.shop.getPart({ id: "1" });
// @ts-expect-error: no such argument
await api.shop.list({ state: "open" });
// @ts-expect-error: no such status
await api.shop.list({ status: "lost" });
// @ts-expect-error: a part has no headers
part.headers;
// @ts-expect-error: this tool has no whole reply
await api.shop.new({ $full: true });
// @ts-expect-error: name is required, through a reference
await api.class.delete();
