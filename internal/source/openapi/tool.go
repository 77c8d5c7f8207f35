package openapi

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/source/effect"
	"github.com/fermata/fermata/internal/source/fingerprint"
	"github.com/fermata/fermata/protocol"
)

// tool reads one operation into a definition and the plan for its requests.
func (l *loader) tool(e endpoint) (protocol.Tool, error) {
	parameters, requestBody, err := l.input(e)
	if err != nil {
		return protocol.Tool{}, err
	}
	metadata := e.route.metadata
	op := &operation{
		client: l.options.Client, method: e.method, read: metadata.OperationType == protocol.Read, header: l.header, credentials: l.credentials(e),
		route: e.route, routes: l.routes, given: l.given,
	}
	if l.takesAccount(e) {
		metadata.RequiredScopes = l.requiredScopes(e)
		op.accounts, op.scopes = l.accounts, metadata.RequiredScopes
	}
	op.setAddress(e.server, e.template)
	input := newSchema("object").set("properties", newObject()).set("additionalProperties", falseNode)
	if err := l.addParameters(op, input, e.template, parameters); err != nil {
		return protocol.Tool{}, err
	}
	l.addBody(op, input, requestBody)
	addProperty(input, protocol.FullResponse, fullResponseSchema(), false)
	var output []byte
	op.accept, output, op.expectsJSON = l.output(e.operation)
	inputSchema := input.encode()
	if op.read && op.method == "GET" {
		l.linkable[e.route] = &linkable{op, e.name, inputSchema, l.schemas.definitions}
	}
	return protocol.Tool{
		ToolDefinition: protocol.ToolDefinition{
			Name:         e.name,
			Description:  description(e),
			InputSchema:  inputSchema,
			OutputSchema: output,
			Metadata:     metadata,
		},
		Destination: l.options.display(e.server),
		Fingerprint: op.fingerprint(e.path, fingerprint.OfFixed(e.server.RawQuery, l.header, l.options.Auth.Secrets)),
		Route:       e.method + " " + e.path,
		Idempotent:  op.idempotent,
		Parameters:  op.parameterKeys(),
		Rehearse:    op.rehearse,
		Handler:     op.call,
	}, nil
}

// input returns an operation's parameters and its request body, as version 3 has them.
func (l *loader) input(e endpoint) (parameters []*node, body *node, err error) {
	if l.isSwagger() {
		parameters, body = l.upgradeInput(e.operation, e.parameters)
		return parameters, body, e.broken
	}
	body, err = l.resolve(e.operation.get("requestBody"))
	return e.parameters, body, cmp.Or(e.broken, err)
}

// contentOf returns the content map of a parameter, body or response, resolving the references that OpenAPI 3.2 allows there.
func (l *loader) contentOf(owner *node) *node {
	content := newObject()
	for contentType, media := range owner.get("content").members() {
		media, _ = l.resolve(media) // a broken reference accepts anything
		content.set(contentType, cmp.Or(media, newObject()))
	}
	return content
}

// addProperty adds an argument to an input schema.
func addProperty(input *node, key string, property *node, required bool) {
	input.get("properties").set(key, property)
	if required {
		input.add("required", newString(key))
	}
}

// isTaken reports whether key is already an argument in an input schema, or is reserved by Fermata.
func isTaken(input *node, key string) bool {
	return key == protocol.FullResponse || input.get("properties").get(key) != nil
}

func fullResponseSchema() *node {
	return newSchema("boolean").set("description", newString("Returns {status, headers, body}."))
}

const preferJSON = mediaJSON + ", */*;q=0.5"

// output returns the media type to ask for and the schema of the first success that is JSON.
// sure is true if that schema is an object or an array, and nothing but JSON is offered.
func (l *loader) output(operation *node) (accept string, output []byte, sure bool) {
	for status, response := range operation.get("responses").members() {
		if !strings.HasPrefix(status, "2") {
			continue
		}
		response, _ = l.resolve(response) // ignore a broken reference: a call needs no output schema
		if declared := response.get("schema"); declared != nil && declared.str("type") != "file" {
			produces := cmp.Or(operation.get("produces"), l.root.get("produces")).strings()
			return preferJSON, l.schemas.translate(declared).encode(), l.isStructured(declared) && (produces == nil || slices.ContainsFunc(produces, mayBeJSON))
		}
		content := l.contentOf(response)
		for contentType, media := range content.members() {
			declared, mediaType := media.get("schema"), outbound.MediaType(contentType)
			sure = l.isStructured(declared) && !slices.ContainsFunc(content.keys, func(other string) bool { return !mayBeJSON(other) })
			if outbound.IsJSON(mediaType) {
				return mediaType, l.schemas.translate(declared).encode(), sure
			}
			if sure { // */*, as Spring writes
				return preferJSON, l.schemas.translate(declared).encode(), true
			}
		}
	}
	return preferJSON, nil, false
}

func mayBeJSON(contentType string) bool {
	return outbound.IsJSON(outbound.MediaType(contentType)) || contentType == "*/*"
}

// isStructured reports whether a schema is that of an array, or of an object with named fields.
func (l *loader) isStructured(declared *node) bool {
	return slices.ContainsFunc(l.variants(declared), func(v *node) bool { return v.str("type") == "array" || v.get("properties") != nil })
}

func description(e endpoint) string {
	summary, detail := strings.TrimSpace(e.operation.str("summary")), strings.TrimSpace(e.operation.str("description"))
	text := cmp.Or(detail, summary, e.pathItem.str("summary"), e.method+" "+e.path)
	if !strings.HasPrefix(text, summary) {
		text = summary + "\n\n" + detail
	}
	if e.operation.flag("deprecated") {
		text += "\n\nDeprecated."
	}
	return text
}

func (l *loader) metadata(e endpoint) protocol.ToolMetadata {
	metadata := protocol.ToolMetadata{
		OperationType:    protocol.Write,
		RequiresApproval: e.cautions("x-requires-approval"),
		Tags:             e.operation.get("tags").strings(),
	}
	switch {
	case l.options.Reads != nil && l.options.Reads(e.name):
		metadata.OperationType = protocol.Read
	case effect.OfWrite(e.method) == protocol.Destructive || e.cautions("x-destructive"):
		metadata.OperationType = protocol.Destructive
	case slices.Contains(safeMethods, e.method):
		metadata.OperationType = e.namedEffect()
	}
	if e.cautions("x-sensitive") {
		metadata.SensitivityLevel = protocol.Sensitive
	}
	return metadata
}

// namedEffect returns what an operation's names say that it does. The path counts even
// if there is an operationId, since a generated one starts with the method, whatever follows.
func (e endpoint) namedEffect() protocol.OperationType {
	id := e.operation.str("operationId")
	if id == "" {
		return effect.OfName(e.pathEnd())
	}
	if named := effect.OfName(id); named != protocol.Read {
		return named
	}
	return effect.OfNouns(e.pathEnd())
}

// pathEnd returns the last segment that is no variable: delete, in /users/{id}/delete or /delete/{id}.
func (e endpoint) pathEnd() string {
	text := strings.TrimRight(pathVariable.ReplaceAllString(e.path, ""), "/")
	return text[strings.LastIndexByte(text, '/')+1:]
}

// cautions reports whether an operation or its path has the extension, in any letter case and with any value but a clear
// "no". Overlooking "yes" or "X-Destructive" would let a call through unapproved.
func (e endpoint) cautions(extension string) bool {
	for _, scope := range e.scopes() {
		for key, value := range scope.members() {
			if strings.EqualFold(key, extension) {
				return !slices.Contains([]string{"false", "no", "off", "0"}, strings.ToLower(value.text))
			}
		}
	}
	return false
}
