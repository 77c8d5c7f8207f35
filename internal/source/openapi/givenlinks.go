package openapi

import (
	"bytes"
	"hash/maphash"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/protocol"
)

const maxGivenLinks = 50_000

// givenLinks remembers the latest links in a source's replies, and who got them. It is safe for concurrent use.
type givenLinks struct {
	seed   maphash.Seed
	hashes *lru.Cache[uint64, struct{}]
}

func newGivenLinks() *givenLinks {
	hashes, _ := lru.New[uint64, struct{}](maxGivenLinks) // fails only for a size below 1
	return &givenLinks{maphash.MakeSeed(), hashes}
}

func (g *givenLinks) hash(user, link string) uint64 {
	return maphash.Comparable(g.seed, [2]string{user, link})
}

func (g *givenLinks) has(user, link string) bool { return g.hashes.Contains(g.hash(user, link)) }

// noteLinks records the links in a reply as given by the source. It skips links inside longer text, which anyone may have
// written, and links that a read echoes from its arguments, or a script could make any link count as given.
func (op *operation) noteLinks(call *protocol.Invocation, response *outbound.Response, value []byte) {
	var sent string
	if op.read {
		if len(call.Arguments) > maxLinkBytes {
			return
		}
		sent = string(call.Arguments)
	}
	add := func(link string) {
		if len(link) <= maxLinkBytes && (strings.HasPrefix(link, "/") || strings.Contains(link, op.origin.Hostname())) && !strings.Contains(sent, link) {
			op.given.hashes.Add(op.given.hash(call.Caller.User, link), struct{}{})
		}
	}
	if response.Header["Location"] != nil || response.Header["Link"] != nil {
		headers := response.Headers() // as a script sees them, without credentials
		add(headers["location"])
		for _, opened := range strings.Split(headers["link"], "<")[1:] {
			link, _, _ := strings.Cut(opened, ">")
			add(link)
		}
	}
	for _, start := range []string{`"http`, `"/`, `"\/`} {
		for rest := value; ; {
			from := bytes.Index(rest, []byte(start))
			length := bytes.IndexByte(rest[from+1:], '"')
			if from < 0 || length < 0 {
				break
			}
			if link, err := jsontext.AppendUnquote(nil, rest[from:from+length+2]); err == nil {
				add(string(link))
			}
			rest = rest[from+length+2:]
		}
	}
}
