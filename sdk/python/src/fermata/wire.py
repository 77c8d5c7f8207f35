"""The types of the protocol. Generated from rpc.discover by `make generate`: do not edit."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias, TypedDict

from typing_extensions import NotRequired


class Account(TypedDict):
    source: str
    linked: bool
    scopes: NotRequired[list[str]]
    linkedAt: NotRequired[int]
    unrevoked: NotRequired[bool]


class AccountList(TypedDict):
    accounts: list[Account]


class AnswerError(TypedDict):
    message: str
    code: NotRequired[str]
    data: NotRequired[Any]


class AuditEvent(TypedDict):
    eventId: str
    timestamp: int
    executionId: str
    eventType: str
    user: str
    actor: NotRequired[str]
    script: NotRequired[str]
    call: NotRequired[str]
    tool: NotRequired[str]
    status: NotRequired[str]
    detail: NotRequired[str]
    arguments: NotRequired[Any]


CallStatus: TypeAlias = Literal["pending", "success", "error", "denied", "unknown", "withdrawn"]


CallbackType: TypeAlias = Literal["llm", "approval", "embedding", "tool", "oauth"]


class CancelParams(TypedDict):
    executionId: str


class CheckParams(TypedDict):
    executionId: str
    note: NotRequired[str]


class Checked(TypedDict):
    by: str
    actor: NotRequired[str]
    at: int
    note: NotRequired[str]


class ClientServices(TypedDict):
    hasLLM: NotRequired[bool]
    hasApproval: NotRequired[bool]
    hasEmbedding: NotRequired[bool]
    hasTools: NotRequired[bool]
    toolNames: NotRequired[list[str]]


class ConfirmParams(TypedDict):
    code: NotRequired[str]
    linkId: NotRequired[str]


class ConsoleLink(TypedDict):
    url: str
    expiresAt: int


class CreateKeyParams(TypedDict):
    user: str
    permissions: NotRequired[list[str]]
    sources: NotRequired[list[str]]
    name: NotRequired[str]
    expiresAt: NotRequired[int]


class CreatedKey(TypedDict):
    id: str
    name: NotRequired[str]
    user: str
    permissions: list[str]
    sources: NotRequired[list[str]]
    createdAt: int
    expiresAt: NotRequired[int]
    revokedAt: NotRequired[int]
    key: str


Decision: TypeAlias = Literal["allow", "ask", "block"]


class Declarations(TypedDict):
    typescript: str


class DescribeParams(TypedDict):
    names: list[str]


class EmbeddingRequest(TypedDict):
    text: str
    input: NotRequired[str]
    ids: NotRequired[list[str]]
    metadata: NotRequired[Any]
    query: NotRequired[str]
    options: NotRequired[Any]


class Error(TypedDict):
    code: str
    name: NotRequired[str]
    message: str
    hint: NotRequired[str]
    line: NotRequired[int]
    column: NotRequired[int]
    excerpt: NotRequired[str]
    status: NotRequired[int]
    data: NotRequired[Any]


EventType: TypeAlias = Literal[
    "started", "log", "progress", "call.started", "call.finished", "paused", "callback.withdrawn", "callback.refused"
]


class ExplainParams(TypedDict):
    tool: str
    arguments: NotRequired[Any]
    user: NotRequired[str]


class Explanation(TypedDict):
    tool: str
    user: str
    decision: str
    rule: NotRequired[int]
    reason: str


class Gate(TypedDict):
    tool: str
    destination: NotRequired[str]
    reason: str
    line: NotRequired[int]
    grantable: NotRequired[bool]
    earlier: NotRequired[Any]


class GetParams(TypedDict):
    executionId: str
    wait: NotRequired[int]
    services: NotRequired[ClientServices]
    timeline: NotRequired[bool]
    results: NotRequired[bool]


class Grant(TypedDict):
    calls: int
    arguments: NotRequired[dict[str, Any]]
    max: NotRequired[dict[str, Any]]
    total: NotRequired[dict[str, Any]]


class Image(TypedDict):
    mimeType: str
    data: str


class KeyInfo(TypedDict):
    id: str
    name: NotRequired[str]
    user: str
    permissions: list[str]
    sources: NotRequired[list[str]]
    createdAt: int
    expiresAt: NotRequired[int]
    revokedAt: NotRequired[int]


class KeyList(TypedDict):
    keys: list[KeyInfo]


class LLMRequest(TypedDict):
    prompt: NotRequired[str]
    schema: NotRequired[Any]
    text: NotRequired[str]
    categories: NotRequired[list[str]]
    options: Any


class Link(TypedDict):
    linkId: str
    source: str
    scopes: NotRequired[list[str]]
    url: str
    host: NotRequired[str]
    userCode: NotRequired[str]
    message: str


class LinkParams(TypedDict):
    source: str
    scopes: NotRequired[list[str]]
    device: NotRequired[bool]
    returnUrl: NotRequired[str]


class ListKeysParams(TypedDict):
    user: NotRequired[str]


class ListProvidersParams(TypedDict):
    limit: NotRequired[int]
    cursor: NotRequired[str]


class ListScriptsParams(TypedDict):
    name: NotRequired[str]


class LogEntry(TypedDict):
    level: str
    message: str


OperationType: TypeAlias = Literal["read", "write", "destructive"]


class PlanAnswer(TypedDict):
    id: str
    deny: NotRequired[list[int]]
    reason: NotRequired[str]
    through: NotRequired[int]


class PlanParams(TypedDict):
    executionId: str


class PlannedCall(TypedDict):
    n: int
    tool: str
    destination: NotRequired[str]
    arguments: Any
    references: NotRequired[list[str]]
    line: NotRequired[int]
    decision: Decision
    reason: NotRequired[str]
    callbackId: NotRequired[str]
    earlier: NotRequired[Any]
    asksAgain: NotRequired[bool]


class Progress(TypedDict):
    message: str
    fraction: NotRequired[float]


class TaskDetails(TypedDict):
    description: NotRequired[str]
    input_schema: NotRequired[Any]
    output_schema: NotRequired[Any]


class ProviderAgent(TypedDict):
    id: str
    name: str
    endpoint: str
    description: str
    intents: list[str]
    tasks: list[str]
    categories: list[str]
    tags: list[str]
    location_scope: str
    languages: list[str]
    version: str
    meta: NotRequired[Any]
    input_schema: NotRequired[Any]
    task_details: NotRequired[dict[str, TaskDetails]]


class ProviderHealth(TypedDict):
    calls: int
    successRate: float
    latencyMs: float
    feedbacks: int
    rating: float
    selfRatings: int
    score: float
    quarantine: NotRequired[str]
    quarantinedAt: NotRequired[int]
    quarantinedUntil: NotRequired[int]


class ProviderInfo(TypedDict):
    agent: ProviderAgent
    owner: str
    registeredAt: int
    health: ProviderHealth
    problem: NotRequired[str]


class ProviderPage(TypedDict):
    providers: list[ProviderInfo]
    nextCursor: NotRequired[str]


class ProviderRemoval(TypedDict):
    removed: bool


class RemoveProviderParams(TypedDict):
    id: str


class RemoveScriptParams(TypedDict):
    name: str
    user: NotRequired[str]


class ResumeState(TypedDict):
    executionId: str


class RevokeKeyParams(TypedDict):
    id: str


class Right(TypedDict):
    tool: str
    when: NotRequired[str]


class SaveScriptParams(TypedDict):
    executionId: str
    name: str
    description: NotRequired[str]
    allow: NotRequired[list[Right]]
    user: NotRequired[str]
    replace: NotRequired[bool]
    dryRun: NotRequired[bool]


class SearchOptions(TypedDict):
    query: str
    source: NotRequired[str]
    limit: NotRequired[int]


SensitivityLevel: TypeAlias = Literal["public", "internal", "sensitive"]


class ServiceInstance(TypedDict):
    status: str
    message: NotRequired[str]
    tasks: int
    connectedAt: int


class ServiceRef(TypedDict):
    name: str


class Session(TypedDict):
    sessionId: str
    token: str
    expiresAt: int


SourceState: TypeAlias = Literal["loading", "ready", "down", "unlinked"]


class SourceStatus(TypedDict):
    name: str
    state: SourceState
    tools: int
    error: NotRequired[str]


class Stats(TypedDict):
    duration: float
    toolCalls: int
    llmCalls: int
    approvals: int


Status: TypeAlias = Literal["running", "paused", "success", "error", "timeout", "cancelled"]


class SuspendScriptParams(TypedDict):
    name: str
    suspended: bool


class ToolListParams(TypedDict):
    source: NotRequired[str]
    limit: NotRequired[int]
    cursor: NotRequired[str]


class ToolMetadata(TypedDict):
    operationType: NotRequired[OperationType]
    sensitivityLevel: NotRequired[SensitivityLevel]
    requiresApproval: NotRequired[bool]
    requiredScopes: NotRequired[list[str]]
    requiredPermissions: NotRequired[list[str]]
    category: NotRequired[str]
    tags: NotRequired[list[str]]
    impactDescription: NotRequired[str]


class ToolRequest(TypedDict):
    toolName: str
    namespace: str
    input: Any


class ToolRules(TypedDict):
    allowOnlyApiGroups: NotRequired[list[str]]
    blockApiGroups: NotRequired[list[str]]
    allowOnlyTools: NotRequired[list[str]]
    blockTools: NotRequired[list[str]]
    blockOperationTypes: NotRequired[list[OperationType]]
    blockSensitivityLevels: NotRequired[list[SensitivityLevel]]
    requireApprovalForOperationTypes: NotRequired[list[OperationType]]
    requireApprovalForSensitivityLevels: NotRequired[list[SensitivityLevel]]


class ToolSummary(TypedDict):
    name: str
    description: str
    operationType: OperationType
    score: NotRequired[float]


class UnlinkParams(TypedDict):
    source: str


class Answer(TypedDict):
    id: str
    result: NotRequired[Any]
    error: NotRequired[AnswerError]


class Approval(TypedDict):
    approved: bool
    reason: NotRequired[str]
    response: NotRequired[Any]
    grant: NotRequired[Grant]


class ApprovalRequest(TypedDict):
    message: str
    context: NotRequired[Any]
    gate: NotRequired[Gate]


class CallSummary(TypedDict):
    id: str
    tool: str
    arguments: NotRequired[Any]
    status: CallStatus
    error: NotRequired[str]
    line: NotRequired[int]
    duration: int
    reused: NotRequired[bool]
    approvedBy: NotRequired[str]
    write: NotRequired[bool]
    result: NotRequired[Any]
    errorInfo: NotRequired[Error]
    resultOmitted: NotRequired[bool]


class Callback(TypedDict):
    id: str
    executionId: str
    type: CallbackType
    operation: str
    payload: Any
    expiresAt: int
    redelivered: NotRequired[bool]


class Event(TypedDict):
    executionId: str
    type: EventType
    log: NotRequired[LogEntry]
    progress: NotRequired[Progress]
    call: NotRequired[CallSummary]
    pauseReason: NotRequired[CallbackType]
    callbackId: NotRequired[str]
    error: NotRequired[Error]
    data: NotRequired[Any]
    tag: NotRequired[str]


class EventSelection(TypedDict):
    types: list[EventType]


class ExecutionSummary(TypedDict):
    executionId: str
    status: Status
    pauseReason: NotRequired[CallbackType]
    detail: NotRequired[str]
    writes: NotRequired[str]
    outcomeUnknown: NotRequired[bool]
    user: str
    createdAt: int
    updatedAt: int


class GateContext(TypedDict):
    tool: str
    group: str
    params: Any
    metadata: ToolMetadata


class ListParams(TypedDict):
    status: NotRequired[Status]
    user: NotRequired[str]
    limit: NotRequired[int]
    cursor: NotRequired[str]
    query: NotRequired[str]
    script: NotRequired[str]
    since: NotRequired[int]
    until: NotRequired[int]
    needsPerson: NotRequired[bool]
    outcomeUnknown: NotRequired[bool]


class ModelTool(TypedDict):
    name: str
    description: str
    inputSchema: Any
    operationType: OperationType


class Plan(TypedDict):
    id: NotRequired[str]
    complete: bool
    reason: NotRequired[str]
    calls: list[PlannedCall]


class ResumeParams(TypedDict):
    executionId: str
    answers: NotRequired[list[Answer]]
    plan: NotRequired[PlanAnswer]
    wait: NotRequired[int]
    services: NotRequired[ClientServices]


class SavedScript(TypedDict):
    name: str
    description: NotRequired[str]
    allow: NotRequired[list[Right]]
    code: NotRequired[str]
    removable: NotRequired[bool]
    cron: NotRequired[str]
    timezone: NotRequired[str]
    nextRun: NotRequired[int]
    hook: NotRequired[str]
    suspended: NotRequired[bool]
    lastRun: NotRequired[ExecutionSummary]
    problems: NotRequired[list[str]]


class ScriptList(TypedDict):
    scripts: list[SavedScript]


class Service(TypedDict):
    name: str
    owner: str
    description: NotRequired[str]
    version: NotRequired[str]
    functions: list[str]
    open: NotRequired[bool]
    registeredAt: int
    status: str
    instances: list[ServiceInstance]
    error: NotRequired[str]


class ServiceList(TypedDict):
    services: list[Service]


class ToolDefinition(TypedDict):
    namespace: NotRequired[str]
    name: str
    description: NotRequired[str]
    inputSchema: NotRequired[Any]
    outputSchema: NotRequired[Any]
    metadata: NotRequired[ToolMetadata]
    keywords: NotRequired[list[str]]


class ToolPage(TypedDict):
    tools: list[ToolSummary]
    nextCursor: NotRequired[str]
    sources: NotRequired[list[SourceStatus]]
    moreSources: NotRequired[int]


class Toolset(TypedDict):
    instructions: str
    tools: list[ModelTool]


class ToolsetCall(TypedDict):
    name: str
    arguments: NotRequired[Any]
    tools: NotRequired[list[ToolDefinition]]
    services: NotRequired[ClientServices]
    context: NotRequired[Any]
    toolRules: NotRequired[ToolRules]
    idempotencyKey: NotRequired[str]
    tag: NotRequired[str]
    wait: NotRequired[int]


class ToolsetParams(TypedDict):
    tools: NotRequired[list[ToolDefinition]]


class Execution(TypedDict):
    executionId: str
    status: Status
    result: NotRequired[Any]
    error: NotRequired[str]
    errorInfo: NotRequired[Error]
    pauseReason: NotRequired[CallbackType]
    callbacks: list[Callback]
    logs: list[LogEntry]
    calls: list[CallSummary]
    outcomeUnknown: NotRequired[bool]
    stats: Stats
    user: str
    createdAt: int
    sleepsUntil: NotRequired[int]
    checked: NotRequired[Checked]
    continues: NotRequired[str]
    continuedBy: NotRequired[str]
    plan: NotRequired[Plan]
    timeline: NotRequired[list[AuditEvent]]


class ExecutionConfig(TypedDict):
    code: str
    timeout: NotRequired[int]
    pausable: NotRequired[bool]
    context: NotRequired[Any]
    services: NotRequired[ClientServices]
    tools: NotRequired[list[ToolDefinition]]
    toolRules: NotRequired[ToolRules]
    apiKey: NotRequired[str]
    idempotencyKey: NotRequired[str]
    resumeFromState: NotRequired[ResumeState]
    dryRun: NotRequired[bool]
    wait: NotRequired[int]
    tag: NotRequired[str]
    traceparent: NotRequired[str]
    tracestate: NotRequired[str]


class ExecutionPage(TypedDict):
    executions: list[ExecutionSummary]
    nextCursor: NotRequired[str]


class InitializeParams(TypedDict):
    clientInfo: NotRequired[Any]
    services: NotRequired[ClientServices]
    tools: NotRequired[list[ToolDefinition]]
    apiKey: NotRequired[str]


class ToolsetReply(TypedDict):
    text: str
    images: NotRequired[list[Image]]
    isError: NotRequired[bool]
    execution: NotRequired[Execution]
