// Generated from rpc.discover by `make generate`. Do not edit.

export type EventType =
  | "started"
  | "log"
  | "progress"
  | "call.started"
  | "call.finished"
  | "paused"
  | "callback.withdrawn"
  | "callback.refused";
export type OperationType = "read" | "write" | "destructive";
export type SensitivityLevel = "public" | "internal" | "sensitive";
export type Status = "running" | "paused" | "success" | "error" | "timeout" | "cancelled";
export type CallbackType = "llm" | "approval" | "embedding" | "tool" | "oauth";
export type CallStatus = "pending" | "success" | "error" | "denied" | "unknown" | "withdrawn";
export type Decision = "allow" | "ask" | "block";
export type SourceState = "loading" | "ready" | "down" | "unlinked";

export interface Methods {
  /**
   * Makes a link that signs one browser in to the console as the caller.
   */
  "console.link": {
    params: {};
    result: ConsoleLink;
  };
  /**
   * Chooses the events that this live connection gets.
   */
  "events.select": {
    params: {
      types: EventType[];
    };
    result: EventSelection;
  };
  /**
   * Runs a script until its end or its next pause.
   */
  execute: {
    params: {
      code: string;
      timeout?: number;
      pausable?: boolean;
      context?: unknown;
      services?: ClientServices;
      tools?: ToolDefinition[];
      toolRules?: ToolRules;
      apiKey?: string;
      idempotencyKey?: string;
      resumeFromState?: ResumeState;
      dryRun?: boolean;
      wait?: number;
      tag?: string;
      traceparent?: string;
      tracestate?: string;
    };
    result: Execution;
  };
  /**
   * Ends an execution.
   */
  "execution.cancel": {
    params: {
      executionId: string;
    };
    result: Execution;
  };
  /**
   * Records that a person has looked into an execution's unknown outcomes.
   */
  "execution.check": {
    params: {
      executionId: string;
      note?: string;
    };
    result: Execution;
  };
  /**
   * Returns an execution as it stands, or once there is news.
   */
  "execution.get": {
    params: {
      executionId: string;
      wait?: number;
      services?: ClientServices;
      timeline?: boolean;
      results?: boolean;
    };
    result: Execution;
  };
  /**
   * Lists executions, newest first.
   */
  "execution.list": {
    params: {
      status?: Status;
      user?: string;
      limit?: number;
      cursor?: string;
      query?: string;
      script?: string;
      since?: number;
      until?: number;
      needsPerson?: boolean;
      outcomeUnknown?: boolean;
    };
    result: ExecutionPage;
  };
  /**
   * Lists the calls that wait for approval, and those that would follow.
   */
  "execution.plan": {
    params: {
      executionId: string;
    };
    result: Plan;
  };
  /**
   * Declares services and tools once, and returns a session.
   */
  initialize: {
    params: {
      clientInfo?: unknown;
      services?: ClientServices;
      tools?: ToolDefinition[];
      apiKey?: string;
    };
    result: Session;
  };
  /**
   * Makes an API key, and shows it this once. For admins.
   */
  "keys.create": {
    params: {
      user: string;
      permissions?: string[];
      sources?: string[];
      name?: string;
      expiresAt?: number;
    };
    result: CreatedKey;
  };
  /**
   * Lists the stored API keys. For admins.
   */
  "keys.list": {
    params: {
      user?: string;
    };
    result: KeyList;
  };
  /**
   * Ends an API key, with its sessions and connections. For admins.
   */
  "keys.revoke": {
    params: {
      id: string;
    };
    result: KeyInfo;
  };
  /**
   * Finishes a link with the code that followed consent, or waits until it is finished.
   */
  "oauth.confirm": {
    params: {
      code?: string;
      linkId?: string;
    };
    result: Account;
  };
  /**
   * Asks for consent to link the caller's account at a source.
   */
  "oauth.link": {
    params: {
      source: string;
      scopes?: string[];
      device?: boolean;
      returnUrl?: string;
    };
    result: Link;
  };
  /**
   * Lists the sources that take an account, and whether the caller has one.
   */
  "oauth.list": {
    params: {};
    result: AccountList;
  };
  /**
   * Forgets the caller's account at a source, and has its issuer revoke it.
   */
  "oauth.unlink": {
    params: {
      source: string;
    };
    result: Account;
  };
  /**
   * Says what policy would do with one call, and why. The call is not made.
   */
  "policy.explain": {
    params: {
      tool: string;
      arguments?: unknown;
      user?: string;
    };
    result: Explanation;
  };
  /**
   * Lists the provider agents, with their track records. For admins.
   */
  "providers.list": {
    params: {
      limit?: number;
      cursor?: string;
    };
    result: ProviderPage;
  };
  /**
   * Removes a provider agent, and frees its id. For admins.
   */
  "providers.remove": {
    params: {
      id: string;
    };
    result: ProviderRemoval;
  };
  /**
   * Answers an execution's callbacks, and follows it to its end or its next pause.
   */
  resume: {
    params: {
      executionId: string;
      answers?: Answer[];
      plan?: PlanAnswer;
      wait?: number;
      services?: ClientServices;
    };
    result: Execution;
  };
  /**
   * Lists the saved scripts, with their rights and their next and last runs.
   */
  "scripts.list": {
    params: {
      name?: string;
    };
    result: ScriptList;
  };
  /**
   * Deletes a script that was saved at run time.
   */
  "scripts.remove": {
    params: {
      name: string;
      user?: string;
    };
    result: SavedScript;
  };
  /**
   * Makes a saved script of a successful execution. Only an admin gives it rights.
   */
  "scripts.save": {
    params: {
      executionId: string;
      name: string;
      description?: string;
      allow?: Right[];
      user?: string;
      replace?: boolean;
      dryRun?: boolean;
    };
    result: SavedScript;
  };
  /**
   * Stops a script's schedule and hook, or starts them again. For admins.
   */
  "scripts.suspend": {
    params: {
      name: string;
      suspended: boolean;
    };
    result: SavedScript;
  };
  /**
   * Lists the services that have registered, with their instances. For admins.
   */
  "services.list": {
    params: {};
    result: ServiceList;
  };
  /**
   * Forgets a service, and ends its connections. For admins.
   */
  "services.remove": {
    params: {
      name: string;
    };
    result: Service;
  };
  /**
   * Declares tools or whole sources in TypeScript.
   */
  "tools.describe": {
    params: {
      names: string[];
    };
    result: Declarations;
  };
  /**
   * Lists tools by name, with the state of their sources.
   */
  "tools.list": {
    params: {
      source?: string;
      limit?: number;
      cursor?: string;
    };
    result: ToolPage;
  };
  /**
   * Finds the tools that best answer a query.
   */
  "tools.search": {
    params: {
      query: string;
      source?: string;
      limit?: number;
    };
    result: ToolPage;
  };
  /**
   * Makes a model's call of such a tool, and returns a reply of its size.
   */
  "toolset.call": {
    params: {
      name: string;
      arguments?: unknown;
      tools?: ToolDefinition[];
      services?: ClientServices;
      context?: unknown;
      toolRules?: ToolRules;
      idempotencyKey?: string;
      tag?: string;
      wait?: number;
    };
    result: ToolsetReply;
  };
  /**
   * Returns search, execute and wait, as tools for a model.
   */
  "toolset.list": {
    params: {
      tools?: ToolDefinition[];
    };
    result: Toolset;
  };
}
export interface ConsoleLink {
  url: string;
  expiresAt: number;
}
export interface EventSelection {
  types: EventType[];
}
export interface ClientServices {
  hasLLM?: boolean;
  hasApproval?: boolean;
  hasEmbedding?: boolean;
  hasTools?: boolean;
  toolNames?: string[];
}
export interface ToolDefinition {
  namespace?: string;
  name: string;
  description?: string;
  inputSchema?: unknown;
  outputSchema?: unknown;
  metadata?: ToolMetadata;
  keywords?: string[];
}
export interface ToolMetadata {
  operationType?: OperationType;
  sensitivityLevel?: SensitivityLevel;
  requiresApproval?: boolean;
  requiredScopes?: string[];
  requiredPermissions?: string[];
  category?: string;
  tags?: string[];
  impactDescription?: string;
}
export interface ToolRules {
  allowOnlyApiGroups?: string[];
  blockApiGroups?: string[];
  allowOnlyTools?: string[];
  blockTools?: string[];
  blockOperationTypes?: OperationType[];
  blockSensitivityLevels?: SensitivityLevel[];
  requireApprovalForOperationTypes?: OperationType[];
  requireApprovalForSensitivityLevels?: SensitivityLevel[];
}
export interface ResumeState {
  executionId: string;
}
export interface Execution {
  executionId: string;
  status: Status;
  result?: unknown;
  error?: string;
  errorInfo?: ErrorInfo;
  pauseReason?: CallbackType;
  callbacks: Callback[];
  logs: LogEntry[];
  calls: CallSummary[];
  outcomeUnknown?: boolean;
  stats: Stats;
  user: string;
  createdAt: number;
  sleepsUntil?: number;
  checked?: Checked;
  continues?: string;
  continuedBy?: string;
  plan?: Plan;
  timeline?: AuditEvent[];
}
export interface ErrorInfo {
  code: string;
  name?: string;
  message: string;
  hint?: string;
  line?: number;
  column?: number;
  excerpt?: string;
  status?: number;
  data?: unknown;
}
export interface Callback {
  id: string;
  executionId: string;
  type: CallbackType;
  operation: string;
  payload: unknown;
  expiresAt: number;
  redelivered?: boolean;
}
export interface LogEntry {
  level: string;
  message: string;
}
export interface CallSummary {
  id: string;
  tool: string;
  arguments?: unknown;
  status: CallStatus;
  error?: string;
  line?: number;
  duration: number;
  reused?: boolean;
  approvedBy?: string;
  write?: boolean;
  result?: unknown;
  errorInfo?: ErrorInfo;
  resultOmitted?: boolean;
}
export interface Stats {
  duration: number;
  toolCalls: number;
  llmCalls: number;
  approvals: number;
}
export interface Checked {
  by: string;
  actor?: string;
  at: number;
  note?: string;
}
export interface Plan {
  id?: string;
  complete: boolean;
  reason?: string;
  calls: PlannedCall[];
}
export interface PlannedCall {
  n: number;
  tool: string;
  destination?: string;
  arguments: unknown;
  references?: string[];
  line?: number;
  decision: Decision;
  reason?: string;
  callbackId?: string;
  earlier?: unknown;
  asksAgain?: boolean;
}
export interface AuditEvent {
  eventId: string;
  timestamp: number;
  executionId: string;
  eventType: string;
  user: string;
  actor?: string;
  script?: string;
  call?: string;
  tool?: string;
  status?: string;
  detail?: string;
  arguments?: unknown;
}
export interface ExecutionPage {
  executions: ExecutionSummary[];
  nextCursor?: string;
}
export interface ExecutionSummary {
  executionId: string;
  status: Status;
  pauseReason?: CallbackType;
  detail?: string;
  writes?: string;
  outcomeUnknown?: boolean;
  user: string;
  createdAt: number;
  updatedAt: number;
}
export interface Session {
  sessionId: string;
  token: string;
  expiresAt: number;
}
export interface CreatedKey {
  id: string;
  name?: string;
  user: string;
  permissions: string[];
  sources?: string[];
  createdAt: number;
  expiresAt?: number;
  revokedAt?: number;
  key: string;
}
export interface KeyList {
  keys: KeyInfo[];
}
export interface KeyInfo {
  id: string;
  name?: string;
  user: string;
  permissions: string[];
  sources?: string[];
  createdAt: number;
  expiresAt?: number;
  revokedAt?: number;
}
export interface Account {
  source: string;
  linked: boolean;
  scopes?: string[];
  linkedAt?: number;
  unrevoked?: boolean;
}
export interface Link {
  linkId: string;
  source: string;
  scopes?: string[];
  url: string;
  host?: string;
  userCode?: string;
  message: string;
}
export interface AccountList {
  accounts: Account[];
}
export interface Explanation {
  tool: string;
  user: string;
  decision: string;
  rule?: number;
  reason: string;
}
export interface ProviderPage {
  providers: ProviderInfo[];
  nextCursor?: string;
}
export interface ProviderInfo {
  agent: ProviderAgent;
  owner: string;
  registeredAt: number;
  health: ProviderHealth;
  problem?: string;
}
export interface ProviderAgent {
  id: string;
  name: string;
  endpoint: string;
  description: string;
  intents: string[];
  tasks: string[];
  categories: string[];
  tags: string[];
  location_scope: string;
  languages: string[];
  version: string;
  meta?: unknown;
  input_schema?: unknown;
  task_details?: {
    [k: string]: {
      description?: string;
      input_schema?: unknown;
      output_schema?: unknown;
    };
  };
}
export interface ProviderHealth {
  calls: number;
  successRate: number;
  latencyMs: number;
  feedbacks: number;
  rating: number;
  selfRatings: number;
  score: number;
  quarantine?: string;
  quarantinedAt?: number;
  quarantinedUntil?: number;
}
export interface ProviderRemoval {
  removed: boolean;
}
export interface Answer {
  id: string;
  result?: unknown;
  error?: AnswerError;
}
export interface AnswerError {
  message: string;
  code?: string;
  data?: unknown;
}
export interface PlanAnswer {
  id: string;
  deny?: number[];
  reason?: string;
  through?: number;
}
export interface ScriptList {
  scripts: SavedScript[];
}
export interface SavedScript {
  name: string;
  description?: string;
  allow?: Right[];
  code?: string;
  removable?: boolean;
  cron?: string;
  timezone?: string;
  nextRun?: number;
  hook?: string;
  suspended?: boolean;
  lastRun?: ExecutionSummary;
  problems?: string[];
}
export interface Right {
  tool: string;
  when?: string;
}
export interface ServiceList {
  services: Service[];
}
export interface Service {
  name: string;
  owner: string;
  description?: string;
  version?: string;
  functions: string[];
  open?: boolean;
  registeredAt: number;
  status: string;
  instances: ServiceInstance[];
  error?: string;
}
export interface ServiceInstance {
  status: string;
  message?: string;
  tasks: number;
  connectedAt: number;
}
export interface Declarations {
  typescript: string;
}
export interface ToolPage {
  tools: ToolSummary[];
  nextCursor?: string;
  sources?: SourceStatus[];
  moreSources?: number;
}
export interface ToolSummary {
  name: string;
  description: string;
  operationType: OperationType;
  score?: number;
}
export interface SourceStatus {
  name: string;
  state: SourceState;
  tools: number;
  error?: string;
}
export interface ToolsetReply {
  text: string;
  images?: Image[];
  isError?: boolean;
  execution?: Execution;
}
export interface Image {
  mimeType: string;
  data: string;
}
export interface Toolset {
  instructions: string;
  tools: ModelTool[];
}
export interface ModelTool {
  name: string;
  description: string;
  inputSchema: unknown;
  operationType: OperationType;
}
export interface Approval {
  approved: boolean;
  reason?: string;
  response?: unknown;
  grant?: Grant;
}
export interface Grant {
  calls: number;
  arguments?: {
    [k: string]: unknown;
  };
  max?: {
    [k: string]: unknown;
  };
  total?: {
    [k: string]: unknown;
  };
}
export interface ApprovalRequest {
  message: string;
  context?: unknown;
  gate?: Gate;
}
export interface Gate {
  tool: string;
  destination?: string;
  reason: string;
  line?: number;
  grantable?: boolean;
  earlier?: unknown;
}
export interface CancelParams {
  executionId: string;
}
export interface CheckParams {
  executionId: string;
  note?: string;
}
export interface ConfirmParams {
  code?: string;
  linkId?: string;
}
export interface CreateKeyParams {
  user: string;
  permissions?: string[];
  sources?: string[];
  name?: string;
  expiresAt?: number;
}
export interface DescribeParams {
  names: string[];
}
export interface EmbeddingRequest {
  text: string;
  input?: string;
  ids?: string[];
  metadata?: unknown;
  query?: string;
  options?: unknown;
}
export interface Event {
  executionId: string;
  type: EventType;
  log?: LogEntry;
  progress?: Progress;
  call?: CallSummary;
  pauseReason?: CallbackType;
  callbackId?: string;
  error?: ErrorInfo;
  data?: unknown;
  tag?: string;
}
export interface Progress {
  message: string;
  fraction?: number;
}
export interface ExecutionConfig {
  code: string;
  timeout?: number;
  pausable?: boolean;
  context?: unknown;
  services?: ClientServices;
  tools?: ToolDefinition[];
  toolRules?: ToolRules;
  apiKey?: string;
  idempotencyKey?: string;
  resumeFromState?: ResumeState;
  dryRun?: boolean;
  wait?: number;
  tag?: string;
  traceparent?: string;
  tracestate?: string;
}
export interface ExplainParams {
  tool: string;
  arguments?: unknown;
  user?: string;
}
export interface GateContext {
  tool: string;
  group: string;
  params: unknown;
  metadata: ToolMetadata;
}
export interface GetParams {
  executionId: string;
  wait?: number;
  services?: ClientServices;
  timeline?: boolean;
  results?: boolean;
}
export interface InitializeParams {
  clientInfo?: unknown;
  services?: ClientServices;
  tools?: ToolDefinition[];
  apiKey?: string;
}
export interface LLMRequest {
  prompt?: string;
  schema?: unknown;
  text?: string;
  categories?: string[];
  options: unknown;
}
export interface LinkParams {
  source: string;
  scopes?: string[];
  device?: boolean;
  returnUrl?: string;
}
export interface ListKeysParams {
  user?: string;
}
export interface ListParams {
  status?: Status;
  user?: string;
  limit?: number;
  cursor?: string;
  query?: string;
  script?: string;
  since?: number;
  until?: number;
  needsPerson?: boolean;
  outcomeUnknown?: boolean;
}
export interface ListProvidersParams {
  limit?: number;
  cursor?: string;
}
export interface ListScriptsParams {
  name?: string;
}
export interface PlanParams {
  executionId: string;
}
export interface RemoveProviderParams {
  id: string;
}
export interface RemoveScriptParams {
  name: string;
  user?: string;
}
export interface ResumeParams {
  executionId: string;
  answers?: Answer[];
  plan?: PlanAnswer;
  wait?: number;
  services?: ClientServices;
}
export interface RevokeKeyParams {
  id: string;
}
export interface SaveScriptParams {
  executionId: string;
  name: string;
  description?: string;
  allow?: Right[];
  user?: string;
  replace?: boolean;
  dryRun?: boolean;
}
export interface SearchOptions {
  query: string;
  source?: string;
  limit?: number;
}
export interface ServiceRef {
  name: string;
}
export interface SuspendScriptParams {
  name: string;
  suspended: boolean;
}
export interface ToolListParams {
  source?: string;
  limit?: number;
  cursor?: string;
}
export interface ToolRequest {
  toolName: string;
  namespace: string;
  input: unknown;
}
export interface ToolsetCall {
  name: string;
  arguments?: unknown;
  tools?: ToolDefinition[];
  services?: ClientServices;
  context?: unknown;
  toolRules?: ToolRules;
  idempotencyKey?: string;
  tag?: string;
  wait?: number;
}
export interface ToolsetParams {
  tools?: ToolDefinition[];
}
export interface UnlinkParams {
  source: string;
}
