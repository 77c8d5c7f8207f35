package a2a

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2acompat/a2av0"

	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/protocol"
)

const (
	cardPath     = "/.well-known/agent-card.json"
	oldCardPath  = "/.well-known/agent.json"
	maxCardBytes = 1 << 20
	cardTimeout  = 10 * time.Second
)

// A Card is what an agent says of itself. The security schemes are left unread, since the
// credentials are the operator's choice.
type Card struct {
	Name                string
	Description         string
	Version             string
	Skills              []a2a.AgentSkill
	Capabilities        a2a.AgentCapabilities
	SupportedInterfaces []a2a.AgentInterface

	// A card of A2A 0.3 has these in place of SupportedInterfaces.
	URL                  string
	PreferredTransport   a2a.TransportProtocol
	AdditionalInterfaces []oldInterface

	chosen   a2a.AgentInterface
	endpoint *url.URL // the parsed URL of the chosen interface
}

type oldInterface struct {
	URL       string
	Transport a2a.TransportProtocol
}

// addOldInterfaces fills SupportedInterfaces from a 0.3 card. The SDK's parser misses the default transport, and rejects some cards.
func (c *Card) addOldInterfaces() {
	if c.URL == "" || len(c.SupportedInterfaces) > 0 {
		return
	}
	for _, old := range append([]oldInterface{{c.URL, c.PreferredTransport}}, c.AdditionalInterfaces...) {
		binding := a2a.TransportProtocol(strings.ToUpper(string(cmp.Or(old.Transport, a2a.TransportProtocolJSONRPC))))
		c.SupportedInterfaces = append(c.SupportedInterfaces, a2a.AgentInterface{URL: old.URL, ProtocolBinding: binding, ProtocolVersion: a2av0.Version})
	}
}

// isOld reports whether calls go over A2A 0.3.
func (c *Card) isOld() bool { return strings.HasPrefix(string(c.chosen.ProtocolVersion), "0.") }

func (c *Card) isOldREST() bool {
	return c.isOld() && c.chosen.ProtocolBinding == a2a.TransportProtocolHTTPJSON
}

// Card fetches the agent's card, and fails unless the agent can be called as it says.
func (a *Agent) Card(ctx context.Context) (*Card, error) {
	ctx, cancel := context.WithTimeout(ctx, cardTimeout)
	defer cancel()
	card, err := a.findCard(ctx)
	if err != nil {
		return nil, err
	}
	if err := card.choose(a.address); err != nil {
		return nil, err
	}
	return card, nil
}

func (a *Agent) findCard(ctx context.Context) (*Card, error) {
	if strings.HasSuffix(a.address.Path, ".json") {
		return a.readCard(ctx, a.address)
	}
	card, err := a.cardBelow(ctx, a.address)
	if !notFound(err) || strings.Trim(a.address.Path, "/") == "" {
		return card, err
	}
	// The address may be an endpoint whose card is at the site's root. That card must list the address, or a misspelt path
	// would reach another agent.
	namesIt := func(i a2a.AgentInterface) bool {
		return strings.TrimSuffix(i.URL, "/") == strings.TrimSuffix(outbound.Display(a.address), "/")
	}
	root, failed := a.cardBelow(ctx, a.address.ResolveReference(&url.URL{Path: "/", RawQuery: a.address.RawQuery}))
	if failed != nil || !slices.ContainsFunc(root.SupportedInterfaces, namesIt) {
		return nil, err
	}
	root.SupportedInterfaces = slices.DeleteFunc(root.SupportedInterfaces, func(i a2a.AgentInterface) bool { return !namesIt(i) })
	return root, nil
}

func notFound(err error) bool {
	return err != nil && protocol.AsError(err, "").Status == http.StatusNotFound
}

// cardBelow reads the card at the well-known path under base, or else at the path used before A2A 0.3.
func (a *Agent) cardBelow(ctx context.Context, base *url.URL) (*Card, error) {
	read := func(path string) (*Card, error) {
		below := base.JoinPath(path)
		below.Path = "/" + strings.TrimPrefix(below.Path, "/") // JoinPath leaves an empty path relative
		return a.readCard(ctx, below)
	}
	card, err := read(cardPath)
	if notFound(err) {
		if old, failed := read(oldCardPath); failed == nil {
			return old, nil
		}
	}
	return card, err
}

func (a *Agent) readCard(ctx context.Context, address *url.URL) (*Card, error) {
	request := a.request(http.MethodGet, address, http.Header{"Accept": {"application/json"}})
	request.Read, request.Account, request.MaxBytes = true, a.options.CardReader, maxCardBytes
	reply, err := a.options.Client.Do(ctx, request)
	if err != nil {
		return nil, err
	}
	value, err := reply.Value()
	if err != nil {
		return nil, err
	}
	card := new(Card)
	if json.Unmarshal(value, card) != nil || card.Name == "" {
		return nil, protocol.Errorf(protocol.CodeToolFailed, "%s is not an agent card", outbound.Display(address)).
			WithHint("Give the URL of an A2A agent, or of its card.")
	}
	card.addOldInterfaces()
	return card, nil
}

// choose picks the first supported interface at the configured origin, preferring A2A 1.0 to 0.3.
func (c *Card) choose(origin *url.URL) error {
	for _, extension := range c.Capabilities.Extensions {
		if extension.Required {
			return protocol.Errorf(protocol.CodeToolFailed, "the agent requires the extension %.200q, which Fermata does not have", extension.URI)
		}
	}
	refusal := protocol.Errorf(protocol.CodeToolFailed, "the agent's card offers A2A 1.0 or 0.3 over neither JSON-RPC nor HTTP+JSON").
		WithHint("Fermata does not speak gRPC.")
	old := c.interfacesOf(string(a2av0.Version))
	slices.SortStableFunc(old, func(a, b a2a.AgentInterface) int { return cmp.Compare(b.ProtocolBinding, a.ProtocolBinding) }) // JSON-RPC first
	for _, offered := range append(c.interfacesOf("1."), old...) {
		endpoint, err := outbound.ParseURL("url", offered.URL)
		switch {
		case err != nil:
		case offered.ProtocolBinding != a2a.TransportProtocolJSONRPC && offered.ProtocolBinding != a2a.TransportProtocolHTTPJSON:
		case outbound.SameOrigin(endpoint, origin):
			c.chosen, c.endpoint = offered, endpoint
			return nil
		default:
			refusal = protocol.Errorf(protocol.CodeToolFailed, "the agent's card sends calls to %.200q, which is not the origin that was configured", outbound.Display(endpoint)).
				WithHint("If you trust that address, give it as the agent's URL.")
		}
	}
	return refusal
}

func (c *Card) interfacesOf(version string) []a2a.AgentInterface {
	return slices.DeleteFunc(slices.Clone(c.SupportedInterfaces), func(i a2a.AgentInterface) bool {
		return !strings.HasPrefix(string(i.ProtocolVersion), version)
	})
}

// These limit how much of a card goes into a tool's description and keywords, since a model reads them.
const (
	maxDescription = 1000 // characters
	maxSkillText   = 300
	maxShownSkills = 20
	maxKeywords    = 500
)

// Summary describes the agent and its first skills.
func (c *Card) Summary() string {
	lines := []string{fmt.Sprintf("%.*s", maxDescription, c.Description)}
	for _, skill := range c.Skills[:min(len(c.Skills), maxShownSkills)] {
		lines = append(lines, fmt.Sprintf("- %.*s", maxSkillText, skill.Name+": "+skill.Description))
	}
	return strings.TrimSpace(strings.Join(lines, "\n"))
}

// keywords are the search text that Summary leaves out.
func (c *Card) keywords() (words []string) {
	for i, skill := range c.Skills {
		words = append(append(words, skill.Tags...), skill.Examples...)
		if i >= maxShownSkills {
			words = append(words, skill.Name, skill.Description)
		}
	}
	words = words[:min(len(words), maxKeywords)]
	for i, word := range words {
		words[i] = fmt.Sprintf("%.*s", maxSkillText, word)
	}
	return words
}
