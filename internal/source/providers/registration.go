package providers

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/schema"
	"github.com/fermata/fermata/internal/store/kv"
	"github.com/fermata/fermata/protocol"
)

// The original SDK accepts a secret this short, although its manual asks for twice as much.
const minSecretBytes, maxSecretBytes = 16, 1024

const maxAgentsPerUser = 20_000

// A registration is an agent as it is stored.
type registration struct {
	Agent  protocol.ProviderAgent `json:"agent"`
	Owner  string                 `json:"owner"`
	Since  int64                  `json:"since"`
	Secret string                 `json:"secret"` // the secret's key in the credential store; new for each secret
	Record string                 `json:"record"` // the track record's id; not reused if the agent's id is
}

func (s *registration) source() string { return sourceName(s.Agent.Name) }

// sourceName returns an agent's name with dots replaced, since a source's name cannot have any.
func sourceName(name string) string { return strings.ReplaceAll(name, ".", "-") }

// Proof shows that a provider is the one that registered an id. Many providers may share an API key, so the key's user is
// not proof enough.
type Proof struct {
	Secret string `json:"secret"`
	// Previous is the secret that Secret is to replace, if any.
	Previous string `json:"previous,omitempty"`
}

// Validate refuses a secret that is missing or too short to sign with.
func (p Proof) Validate() error {
	if len(p.Secret) < minSecretBytes || max(len(p.Secret), len(p.Previous)) > maxSecretBytes {
		return protocol.Errorf(protocol.CodeInvalidParams, "a provider needs a secret of %d to %d characters", minSecretBytes, maxSecretBytes).
			WithHint("Set JWT_SECRET to what `openssl rand -hex 32` prints. It travels in the header X-Provider-Secret.")
	}
	return nil
}

// Register adds an agent, or changes one that the caller registered with the same secret.
// It returns once that is on disk and the agent's tools are in the catalogue. If it fails, nothing has changed.
func (r *Registry) Register(ctx context.Context, caller protocol.Caller, agent protocol.ProviderAgent, proof Proof) error {
	if err := cmp.Or(caller.Require(protocol.PermissionRegister), proof.Validate(), agent.Validate(), r.ready(ctx)); err != nil {
		return err
	}
	if err := r.normalize(&agent); err != nil {
		return err
	}
	if !caller.CanUse(sourceName(agent.Name)) {
		return protocol.Errorf(protocol.CodeForbidden, "the key is limited to some sources, and %q is not among them", sourceName(agent.Name))
	}
	for ctx.Err() == nil {
		// A provider that hangs up must not leave half a registration.
		if err := r.register(context.WithoutCancel(ctx), caller.User, agent, proof); !errors.Is(err, kv.ErrChanged) {
			return err
		}
	}
	return context.Cause(ctx)
}

// normalize gives an agent its defaults, and refuses one that could never be called.
func (r *Registry) normalize(agent *protocol.ProviderAgent) error {
	endpoint, err := outbound.ParseURL("endpoint", agent.Endpoint)
	if err != nil || endpoint.RawQuery+endpoint.Fragment != "" {
		return protocol.Errorf(protocol.CodeInvalidParams, "endpoint must be an address such as https://agent.example, with no credentials and no query")
	}
	if err := r.options.Client.CheckURL(endpoint); err != nil {
		refusal := protocol.AsError(err, "")
		return protocol.Errorf(protocol.CodeInvalidParams, "endpoint: %s", refusal.Message).WithHint("%s", refusal.Hint)
	}
	agent.Endpoint, agent.Name = strings.TrimRight(outbound.Display(endpoint), "/"), strings.TrimSpace(agent.Name)
	agent.LocationScope = cmp.Or(strings.TrimSpace(agent.LocationScope), "Global")

	seen := map[string]bool{}
	agent.Tasks = slices.DeleteFunc(slices.Clone(agent.Tasks), func(task string) (repeated bool) {
		repeated, seen[task] = seen[task], true
		return repeated
	})
	inputs := []json.RawMessage{agent.InputSchema}
	for _, detail := range agent.TaskDetails {
		inputs = append(inputs, detail.InputSchema)
	}
	for _, text := range inputs {
		if firstGiven(text) == nil {
			continue
		}
		if _, err := schema.Compile(text, nil); err != nil {
			return protocol.Errorf(protocol.CodeInvalidParams, "an input schema cannot be used: %v", err)
		}
	}
	return nil
}

// firstGiven returns the first value that is neither absent nor null, or nil if there is none.
func firstGiven(values ...json.RawMessage) json.RawMessage {
	for _, value := range values {
		if len(value) > 0 && string(value) != "null" {
			return value
		}
	}
	return nil
}

// register makes one attempt. It fails with [kv.ErrChanged] if the registration was changed concurrently.
func (r *Registry) register(ctx context.Context, owner string, agent protocol.ProviderAgent, proof Proof) error {
	table := kv.Table[registration]{Bucket: r.options.Agents}
	old, version, err := table.Get(ctx, agent.ID)
	if err != nil {
		return err
	}
	next := &registration{Agent: agent, Owner: owner, Since: time.Now().UnixMilli(), Record: rand.Text()}
	if old != nil {
		if next.Secret, err = r.claim(ctx, old, owner, proof); err != nil {
			return err
		}
		next.Since, next.Record = old.Since, old.Record
	} else if r.isFull(owner) {
		return protocol.Errorf(protocol.CodeTooLarge, "a user may register %d provider agents", maxAgentsPerUser).
			WithHint("Have an admin remove those that are no longer used.")
	}
	if next.Secret == "" {
		next.Secret = "provider/" + rand.Text()
		if err := r.options.Credentials.SetCredentials(ctx, next.Secret, protocol.Credentials{Token: proof.Secret}); err != nil {
			return err
		}
	}
	if !next.equal(old) { // skip the write if nothing changed: a provider registers at every start
		if err := table.Put(ctx, agent.ID, next, version, time.Time{}); errors.Is(err, kv.ErrChanged) {
			return cmp.Or(r.dropSecret(ctx, next, old), err)
		} else if err != nil {
			return err // the write may have succeeded anyway, so keep the secret
		}
	}
	return r.settle(ctx, old, next)
}

func (r *Registry) isFull(owner string) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if len(r.members) < maxAgentsPerUser {
		return false
	}
	owned := 0
	for _, m := range r.members {
		if m.Owner == owner {
			owned++
		}
	}
	return owned >= maxAgentsPerUser
}

// claim refuses anyone but the registration's owner. It returns the stored secret's key, or "" if the secret is to be replaced.
func (r *Registry) claim(ctx context.Context, old *registration, owner string, proof Proof) (secretKey string, err error) {
	if old.Owner == owner {
		secret, err := r.readSecret(ctx, old)
		switch {
		case err != nil:
			return "", err
		case hmac.Equal([]byte(secret), []byte(proof.Secret)):
			return old.Secret, nil
		case hmac.Equal([]byte(secret), []byte(proof.Previous)):
			return "", nil
		}
	}
	return "", protocol.Errorf(protocol.CodeForbidden, "the id %q belongs to another provider: it was registered by another user, or with another secret", old.Agent.ID).
		WithHint("Choose another id. If it is yours, send its secret as X-Previous-Secret, or have an admin run: fermata providers remove ID")
}

// settle waits for a stored registration to take effect, and rolls it back if another source has its name.
func (r *Registry) settle(ctx context.Context, old, next *registration) error {
	if err := r.agents.Sync(ctx); err != nil {
		return err
	}
	m, conflict := r.published(next.Agent.ID)
	if conflict != nil {
		err := r.agents.Update(ctx, next.Agent.ID, func(present *registration) (*registration, error) {
			if !next.equal(present) {
				return nil, kv.ErrChanged
			}
			return old, nil
		})
		if err != nil {
			return err
		}
		return cmp.Or(r.dropSecret(ctx, next, old), conflict)
	}
	if m != nil && old != nil {
		r.records.note(m.track, (*record).endQuarantine) // registering again means that the provider restarted
	}
	return r.dropSecret(ctx, old, next)
}

// published returns an agent, and why it is not in the catalogue. It first retries publishing, as the name may be free now.
func (r *Registry) published(id string) (_ *member, problem error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.byID[id]
	if m == nil {
		return nil, nil
	}
	if m.problem != nil {
		m.problem = r.options.Catalog.Register(r.sourceOf(m))
	}
	return m, m.problem
}

func (s *registration) equal(other *registration) bool {
	return bytes.Equal(codec.MustMarshal(s), codec.MustMarshal(other))
}

// dropSecret deletes the secret of gone, unless kept uses the same one. Either may be nil.
func (r *Registry) dropSecret(ctx context.Context, gone, kept *registration) error {
	if gone == nil || kept != nil && kept.Secret == gone.Secret {
		return nil
	}
	return r.options.Credentials.DeleteCredentials(ctx, gone.Secret)
}

// Remove deletes an agent with its secret and its track record, for an admin. Its id is then free.
func (r *Registry) Remove(ctx context.Context, caller protocol.Caller, params *protocol.RemoveProviderParams) (*protocol.ProviderRemoval, error) {
	if err := cmp.Or(caller.Require(protocol.PermissionAdmin), params.Validate(), r.ready(ctx)); err != nil {
		return nil, err
	}
	ctx = context.WithoutCancel(ctx)
	gone, err := kv.Table[registration]{Bucket: r.options.Agents}.Take(ctx, params.ID)
	if gone != nil {
		err = errors.Join(r.agents.Sync(ctx), r.dropSecret(ctx, gone, nil), r.options.Records.Put(ctx, gone.Record, nil, kv.Any, time.Time{}))
	}
	if err != nil {
		return nil, err
	}
	return &protocol.ProviderRemoval{Removed: gone != nil}, nil
}
