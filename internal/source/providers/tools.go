package providers

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/catalog"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/source/fingerprint"
	"github.com/fermata/fermata/protocol"
)

// slowCall is how long a call must have run for its cancellation to count against the provider.
const slowCall = 10 * time.Second

// sourceOf has a tool for each of an agent's tasks. An agent that lists none can be asked for any.
func (r *Registry) sourceOf(m *member) catalog.Source {
	agent := &m.Agent
	keywords := slices.Concat(agent.Intents, agent.Categories, agent.Tags)
	digest := fingerprint.Of(m.Owner, agent.ID) // so that no approval carries over to another agent with this name
	define := func(task string) protocol.Tool {
		detail := agent.TaskDetails[task]
		return protocol.Tool{Fingerprint: digest, ToolDefinition: protocol.ToolDefinition{
			Name: task, Description: cmp.Or(detail.Description, agent.Description), Keywords: keywords,
			InputSchema: firstGiven(detail.InputSchema, agent.InputSchema), OutputSchema: firstGiven(detail.OutputSchema),
		}}
	}
	offer := func(tasks ...string) catalog.Source {
		source := catalog.Source{Name: m.source(), Destination: agent.Endpoint, Origin: "provider:" + agent.ID, ChecksResults: true}
		for _, task := range tasks {
			source.Tools = append(source.Tools, define(task))
		}
		source = r.options.Adjust(source)
		for i := range source.Tools {
			tool := &source.Tools[i]
			tool.Handler = func(ctx context.Context, call *protocol.Invocation) (json.RawMessage, error) {
				value, err := r.call(ctx, m, tool.Name, call)
				return value, explain(err, tool.Metadata.Operation() == protocol.Read)
			}
		}
		return source
	}
	source := offer(agent.Tasks...)
	if len(agent.Tasks) == 0 {
		source.Unlisted = func(task string) protocol.Tool { return offer(task).Tools[0] }
	}
	return source
}

// call sends a task at the provider's pace, and adds the outcome to its track record.
func (r *Registry) call(ctx context.Context, m *member, task string, call *protocol.Invocation) (json.RawMessage, error) {
	address, err := url.Parse(m.Agent.Endpoint + "/execute")
	if err != nil {
		return nil, err
	}
	request := outbound.Request{Method: http.MethodPost, URL: address, Header: http.Header{"Content-Type": {"application/json"}}}
	request.Body = codec.MustMarshal(struct {
		Task   string          `json:"task"`
		Params json.RawMessage `json:"params"`
	}{task, call.Arguments})

	var reply *outbound.Response
	var took time.Duration
	sent, err := r.pacers.of(m.Agent.Endpoint).send(ctx, call, func() (allowance outbound.RateLimit, err error) {
		key, err := r.sign(ctx, m, call.Caller.User) // sign after queueing, so that the key has not expired
		if err != nil {
			return allowance, errNotSent{err}
		}
		request.Credentials = outbound.Auth{Bearer: key.Text}
		began := time.Now()
		reply, allowance, err = r.options.Client.DoLimited(ctx, &request)
		took = time.Since(began)
		return allowance, err
	})
	var value json.RawMessage
	if err == nil {
		value, err = unwrap(m.source()+"."+task, reply)
	}
	if sent && (ctx.Err() == nil || took > slowCall) {
		o := outcome{who: m.rater(call.Caller), at: time.Now(), took: took, failed: err != nil, outage: ctx.Err() == nil && isOutage(err)}
		r.records.note(m.track, o.addTo)
	}
	return value, err
}

// unwrap returns the data in a {success, data, error} reply. A reply of any other form is returned whole.
func unwrap(tool string, reply *outbound.Response) (json.RawMessage, error) {
	body, err := reply.Value()
	if err != nil {
		return nil, err
	}
	var envelope struct {
		Success *bool           `json:"success"`
		Data    json.RawMessage `json:"data"`
		Error   json.RawMessage `json:"error"`
	}
	if codec.UnmarshalStored(body, &envelope) != nil || envelope.Success == nil {
		return body, nil
	}
	if *envelope.Success {
		if envelope.Data == nil && len(gjson.ParseBytes(body).Map()) > 1 { // the result's fields sit next to "success"
			return body, nil
		}
		return envelope.Data, nil
	}
	reason := "it gave no reason"
	if firstGiven(envelope.Error) != nil && codec.Unmarshal(envelope.Error, &reason) != nil {
		reason = string(envelope.Error)
	}
	failure := protocol.Errorf(protocol.CodeToolFailed, "%s failed: %.2000s", tool, reason)
	failure.Data = outbound.ErrorData(envelope.Data)
	return nil, failure
}

// isOutage reports whether a provider failed before its handler ran. A caller's arguments cannot cause that.
func isOutage(err error) bool {
	failure := protocol.AsError(err, "")
	if failure == nil {
		return false
	}
	switch failure.Status {
	case 0:
		return failure.Code == protocol.CodeToolUnreachable || failure.Code == protocol.CodeOutcomeUnknown
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return false
}

// explain adds a hint to a call's error, which may be nil. For a read, OUTCOME_UNKNOWN becomes a plain failure.
func explain(err error, read bool) error {
	switch failure := protocol.AsError(err, ""); {
	case failure == nil:
	case failure.Status == http.StatusUnauthorized || failure.Status == http.StatusForbidden:
		return failure.WithHint("The provider refused its execution key. Its secret or its id is not the one that it registered, or its clock is wrong.")
	case read && failure.Code == protocol.CodeOutcomeUnknown:
		failure = failure.WithHint("It only reads, so it is safe to call again.")
		failure.Code = protocol.CodeToolFailed
		return failure
	}
	return err
}
