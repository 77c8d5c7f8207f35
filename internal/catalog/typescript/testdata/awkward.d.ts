declare const api: {
  shop: $WithFull<{
    /** Gets a part. See the guide. */
    getPart(args: {
      /** Its number. @format int64 */
      id: number;
    }): Promise<Shop_Part>;
    list(args?: {
      /** @default "open" */
      status?: "open" | "closed";
    }): Promise<Shop_Pet[]>;
  }> & {
    /** Ends *\/ here or here . @ ts-expect-error @write */
    "new"(args?: {
      /** Its schema, #/$defs/Gone, is missing. */
      "a\"b\u2028"?: unknown;
      __proto__?: Shop_Promise;
      /** @default "*\/" */
      ""?: unknown;
      "2x"?: never;
    }): Promise<[Shop_AB, Shop_AB2]>;
  };
  class: {
    /** @destructive */
    delete(args: Class_Part): Promise<Class_DeleteOutput>;
    /** @returns a shape observed in earlier results, which may be incomplete */
    "查询"(args?: Class_Part | {}): Promise<string | null>;
  };
  graph: $WithSelect<$WithFull<{
    book(args?: { id?: number; $select?: string }): Promise<{ title?: string }>;
    count(args?: { of?: string }): Promise<number>;
  }>>;
};
type Shop_Part = { id: number; parts?: Shop_Part[] };
type Shop_Pet = Shop_Cat | string;
type Shop_Promise = string;
type Shop_AB = { [key: string]: Shop_AB };
type Shop_AB2 = -1;
type Class_Part = { name: unknown };
type Class_DeleteOutput = unknown;
type Shop_Cat = { lives?: number };
/** Add "$full": true to these tools' arguments to get the whole reply: {status, headers, body} from OpenAPI, {content, structuredContent} from MCP, {data, errors} from GraphQL. */
type $WithFull<T> = { [K in keyof T]: T[K] extends (args: infer A) => Promise<infer R> ? ((args: A & { $full: true }) => Promise<$Reply<R>>) & T[K] : never };
type $Reply<R> = { status: number; headers: { [name: string]: string }; body: R; content: any[]; structuredContent?: R; data: any; errors?: any[] };
/** With "$select", a result has the fields selected, and not the declared ones. */
type $WithSelect<T> = { [K in keyof T]: T[K] extends (args: infer A) => unknown ? ("$select" extends keyof NonNullable<A> ? (args: A & { $select: string }) => Promise<any> : unknown) & T[K] : never };
