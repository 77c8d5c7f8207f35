/** The object that the request passed, or {}. */
declare const context: { [name: string]: any };
declare const atp: {

  llm: {
    /** Asks the client's model. Other options, such as context, reach it as they are. */
    call(request: string | { prompt: string; systemPrompt?: string; model?: string; temperature?: number; maxTokens?: number; [option: string]: unknown }): Promise<string>;
    /** Gives a value that fits the JSON Schema, or throws INVALID_ANSWER. */
    extract<T = any>(request: { prompt: string; schema: object; [option: string]: unknown }): Promise<T>;
    /** Gives one of the categories, or throws INVALID_ANSWER. */
    classify<C extends string>(request: { text: string; categories: readonly C[]; [option: string]: unknown }): Promise<C>;
  };

  approval: {
    /** Asks a person. A refusal is a value, not an error. Tools that need approval ask by themselves. */
    request(message: string, context?: unknown): Promise<{ approved: boolean; reason?: string; response?: any }>;
  };

  embedding: {
    /** Stores a text's vector until the script ends, and gives its id. */
    embed(text: string, metadata?: object): Promise<string>;
    embed(texts: readonly string[], metadata?: object): Promise<string[]>;
    /** Finds the nearest stored texts, the best first; 5 by default. filter compares metadata. */
    search(query: string, options?: { topK?: number; minSimilarity?: number; filter?: object; collection?: string }): Promise<{ id: string; text: string; similarity: number; metadata?: any }[]>;
    /** The cosine of two vectors, each given as itself or by its id. */
    similarity(a: readonly number[] | string, b: readonly number[] | string): number;
    getAll(): { id: string; text: string; embedding: number[]; metadata?: any }[];
    count(): number;
  };

  cache: {
    /** Reads what this or an earlier script stored. */
    get<T = any>(key: string): Promise<T | null>;
    /** Keeps JSON, for 600 seconds by default. */
    set(key: string, value: unknown, seconds?: number): Promise<void>;
    has(key: string): Promise<boolean>;
    delete(key: string): Promise<void>;
    clear(): Promise<void>;
  };

  results: {
    /** The whole result of an earlier execution of yours. None of its calls is repeated. */
    get<T = any>(executionId: string): Promise<T>;
    /** Its tool calls instead, even if it failed. */
    get(executionId: string, options: { calls: true }): Promise<{ tool: string; arguments: any; status: string; write?: true; result?: any }[]>;
  };

  tools: {
    /** Finds tools, the best first. A name is what follows "api.". */
    search(query: string, options?: { source?: string; limit?: number }): Promise<{ tools: { name: string; description: string; operationType: string; score?: number }[] }>;
    /** Declares tools such as "shop.refund", or whole sources. */
    describe(names: readonly string[]): Promise<{ typescript: string }>;
    list(source?: string, options?: { limit?: number; cursor?: string }): Promise<{ tools: { name: string; description: string; operationType: string }[]; nextCursor?: string }>;
  };

  agents: {
    /** Finds provider agents by what they do, the best first. Call one as api[agent.name][agent.tasks[0]](params). */
    find(query: { intent?: string | readonly string[]; categories?: readonly string[]; tags?: readonly string[]; location?: string; language?: string; description?: string; limit?: number }): Promise<{ id: string; name: string; description: string; tasks: string[]; intents: string[]; categories: string[]; tags: string[]; location: string; languages: string[]; inputSchema?: object; taskSchemas?: { [task: string]: object }; score: number }[]>;
  };

  csv: {
    /** Rows by header; cells stay text. Finds the delimiter. Every parser also takes bytes, or a tool's {base64}. */
    parse(text: string | Uint8Array | { base64: string }, options?: { delimiter?: string; header?: true; skipLines?: number; lazyQuotes?: boolean }): { [column: string]: string }[];
    parse(text: string | Uint8Array | { base64: string }, options: { delimiter?: string; header: false; skipLines?: number; lazyQuotes?: boolean }): string[][];
    /** Rows are objects or arrays. A cell that a spreadsheet would compute gains a leading '. */
    stringify(rows: readonly object[], options?: { columns?: readonly string[]; delimiter?: string; header?: boolean; escapeFormulas?: boolean }): string;
  };

  yaml: {
    /** all gives an array of the documents. */
    parse<T = any>(text: string | Uint8Array | { base64: string }, options?: { all?: boolean }): T;
    stringify(value: unknown): string;
  };

  xml: {
    /** <a id="1"><b>x</b></a> is {a: {"@id": "1", b: "x"}}. Text beside attributes is "#text". An element is an array if it repeats, or is named in arrays. */
    parse<T = any>(text: string | Uint8Array | { base64: string }, options?: { arrays?: readonly string[] }): T;
  };

  html: {
    text(html: string | Uint8Array | { base64: string }): string;
    /** Takes a CSS selector. */
    select(html: string | Uint8Array | { base64: string }, selector: string): { tag: string; text: string; attributes: { [name: string]: string }; html: string }[];
    /** The rows of each table, by header. */
    tables(html: string | Uint8Array | { base64: string }, options?: { header?: true }): { [column: string]: string }[][];
    tables(html: string | Uint8Array | { base64: string }, options: { header: false }): string[][][];
  };

  /** Waits, for days if need be. It costs no time budget, and survives restarts. */
  sleep(ms: number): Promise<void>;

  log: { [level in "trace" | "debug" | "info" | "warn" | "error" | "fatal"]: (...values: unknown[]) => void };

  progress: {
    /** fraction is from 0 to 1. */
    report(message: string, fraction?: number): void;
    report(progress: { current: number; total: number; message?: string; metadata?: unknown }): void;
  };

};
