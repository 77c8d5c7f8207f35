package atp

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/protocol"
)

// authenticate prefers a session's token to a key, since the client sends its configured
// headers beside the token. A session is given a new token with every reply.
func (c *call) authenticate() (err error) {
	header := c.r.Header
	// If the app set its own lower-case "authorization" header, fetch joins both values with a comma. The token is last.
	authorization := header.Get("Authorization")
	token := auth.Bearer(authorization[strings.LastIndexByte(authorization, ',')+1:])
	claimed := header.Get("X-Client-ID")
	if claimed == "anonymous" {
		claimed = ""
	}
	switch {
	case c.r.URL.Path == "/api/init": // a new session needs a key
	case c.Identity.IsSessionToken(token):
		return c.joinSession(token, claimed)
	case claimed != "":
		return errNoToken
	}
	c.who, err = c.Identity.FromHeader(c.r.Context(), header)
	return err
}

var errNoToken = protocol.Errorf(protocol.CodeUnauthenticated, "the request has no session token").
	WithHint("Send the one from /api/init as Authorization: Bearer.")

func (c *call) joinSession(token, claimed string) (err error) {
	c.who, c.session, err = c.Identity.Renew(c.r.Context(), token)
	if err == nil {
		err = c.checkClaim(claimed)
	}
	if protocol.CodeOf(err) == protocol.CodeUnauthenticated {
		refused := protocol.AsError(err, "").WithHint("Make a new client, and call init with an API key.")
		if c.r.URL.Path != "/api/token/refresh" { // ATP uses 401 for refresh, and 403 elsewhere
			refused.Code = protocol.CodeForbidden
		}
		return refused
	}
	if err == nil {
		c.who, err = c.who.ActingAs(c.r.Header)
	}
	if err == nil {
		c.w.Header().Set("X-ATP-Token", c.session.Token)
		c.w.Header().Set("X-ATP-Token-Expires", strconv.FormatInt(c.session.ExpiresAt, 10))
	}
	return err
}

func (c *call) checkClaim(claimed string) error {
	if claimed != "" && claimed != clientID(c.session.ID) {
		return protocol.Errorf(protocol.CodeUnauthenticated, "the token belongs to another client id")
	}
	return nil
}

// clientID names a session in the protocol's format.
func clientID(session string) string {
	digest := sha256.Sum256([]byte(session))
	return "cli_" + hex.EncodeToString(digest[:16])
}

type grant struct {
	ClientID  string `json:"clientId"`
	Token     string `json:"token"`
	ExpiresAt int64  `json:"expiresAt"`
	RotateAt  int64  `json:"tokenRotateAt"`
}

func grantOf(session *protocol.Session) grant {
	return grant{clientID(session.ID), session.Token, session.ExpiresAt, (time.Now().UnixMilli() + session.ExpiresAt) / 2}
}

func (c *call) initialize() (any, error) {
	var request struct {
		ClientInfo json.RawMessage           `json:"clientInfo"`
		Tools      []protocol.ToolDefinition `json:"tools"`
		Services   protocol.ClientServices   `json:"services"`
		Guidance   string                    `json:"guidance"`
	}
	if err := c.decodeIfAny(&request); err != nil {
		return nil, err
	}
	session, err := c.Identity.NewSession(c.who, &protocol.InitializeParams{Services: &request.Services, Tools: request.Tools})
	if err != nil {
		return nil, err
	}
	if err := c.checkTools(request.Tools); err != nil {
		return nil, err
	}
	session.Principal.Guidance = request.Guidance
	issued, err := c.Identity.IssueSliding(c.r.Context(), session)
	if err != nil {
		return nil, err
	}
	return grantOf(issued), nil
}

// checkTools refuses now what would otherwise fail every execution of the session.
func (c *call) checkTools(tools []protocol.ToolDefinition) error {
	named := map[string]string{}
	for _, tool := range tools {
		if tool.Description == "" || tool.InputSchema == nil {
			return protocol.Errorf(protocol.CodeInvalidParams, "the tool %.100q needs a description and an inputSchema", tool.FullName())
		}
		if other, taken := named[tool.Name]; taken {
			return protocol.Errorf(protocol.CodeInvalidParams, "the tools %.100q and %.100q have the same name", other, tool.FullName()).
				WithHint("Rename one: the client finds a handler by name alone, and would run the wrong one.")
		}
		named[tool.Name] = tool.FullName()
	}
	_, err := c.Engine.Tools(c.who.Caller, tools, nil)
	return err
}

func (c *call) refresh() (any, error) {
	if c.session == nil {
		return nil, errNoToken
	}
	var request struct {
		ClientID string `json:"clientId"`
	}
	if err := c.decodeIfAny(&request); err != nil {
		return nil, err
	}
	return grantOf(c.session), c.checkClaim(request.ClientID)
}

func (c *call) decodeIfAny(v any) error {
	if c.r.ContentLength == 0 {
		return nil
	}
	return c.decode(v)
}
