package callers

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/server"
)

type permissions = []protocol.Permission

var (
	anyKey    = permissions{execute, approve, register, actAs}
	following = permissions{execute, approve}
	running   = permissions{execute}
	onlyAdmin = permissions{}
)

// A method's row says who may call it. In params, $ID names a paused execution of ann's,
// $APPROVAL approves it, and $KEY is the id of a key.
type method struct {
	params  string
	allowed permissions   // any one of them will do, and so does admin
	gives   protocol.Code // to one who is allowed
	toOther protocol.Code // to another user, if that is not the same
}

var methods = map[string]method{
	"rpc.discover":     {params: `{}`, allowed: anyKey},
	"initialize":       {params: `{}`, allowed: anyKey},
	"console.link":     {params: `{}`, allowed: anyKey},
	"events.select":    {params: `{"types":["log"]}`, allowed: anyKey},
	"execute":          {params: `{"code":"return 1"}`, allowed: running},
	"resume":           {params: `$APPROVAL`, allowed: permissions{approve}, toOther: protocol.CodeNotFound},
	"execution.get":    {params: `$ID`, allowed: following, toOther: protocol.CodeNotFound},
	"execution.plan":   {params: `$ID`, allowed: following, toOther: protocol.CodeNotFound},
	"execution.check":  {params: `$ID`, allowed: permissions{approve}, gives: protocol.CodeConflict, toOther: protocol.CodeNotFound},
	"execution.cancel": {params: `$ID`, allowed: running, toOther: protocol.CodeNotFound},
	"execution.list":   {params: `{"user":"ann"}`, allowed: following, toOther: protocol.CodeForbidden},
	"tools.search":     {params: `{"query":"refund"}`, allowed: running},
	"tools.describe":   {params: `{"names":["shop"]}`, allowed: running},
	"tools.list":       {params: `{}`, allowed: running},
	"policy.explain":   {params: `{"tool":"shop.refund"}`, allowed: running},
	"toolset.list":     {params: `{}`, allowed: running},
	"toolset.call":     {params: `{"name":"execute","arguments":{"code":"return 1"}}`, allowed: running},
	"keys.create":      {params: `{"user":"ann","permissions":["admin"]}`, allowed: onlyAdmin},
	"keys.list":        {params: `{"user":"ann"}`, allowed: onlyAdmin},
	"keys.revoke":      {params: `{"id":"$KEY"}`, allowed: onlyAdmin},
	"oauth.link":       {params: `{"source":"none"}`, allowed: running, gives: protocol.CodeNotFound},
	"oauth.confirm":    {params: `{"code":"NONE"}`, allowed: running, gives: protocol.CodeNotFound},
	"oauth.list":       {params: `{}`, allowed: running},
	"oauth.unlink":     {params: `{"source":"none"}`, allowed: running, gives: protocol.CodeNotFound},
	"scripts.list":     {params: `{}`, allowed: running},
	"scripts.save":     {params: `{}`, allowed: permissions{register}, gives: protocol.CodeInvalidParams},
	"scripts.remove":   {params: `{"name":"none"}`, allowed: permissions{register}, gives: protocol.CodeNotFound},
	"scripts.suspend":  {params: `{"name":"none"}`, allowed: onlyAdmin, gives: protocol.CodeNotFound},
	"providers.list":   {params: `{}`, allowed: onlyAdmin},
	"providers.remove": {params: `{"id":"none"}`, allowed: onlyAdmin},
	"services.list":    {params: `{}`, allowed: onlyAdmin},
	"services.remove":  {params: `{"name":"none"}`, allowed: onlyAdmin, gives: protocol.CodeNotFound},
}

// toReviewer has what one who approves for others gets, where that is not what any other user does.
var toReviewer = map[string]protocol.Code{
	"resume": "", "execution.get": "", "execution.plan": "", "execution.cancel": protocol.CodeForbidden, "execution.check": protocol.CodeForbidden,
}

func TestEveryMethodHasARow(t *testing.T) {
	t.Parallel()
	described := []string{"rpc.discover"}
	for _, name := range start(t, server.Config{}).as("ann").call("rpc.discover", "{}").get("result.methods.#.name").Array() {
		described = append(described, name.Str)
	}
	slices.Sort(described)
	if rows := slices.Sorted(maps.Keys(methods)); !slices.Equal(described, rows) {
		t.Errorf("the server has the methods\n%v\nand the table of who may call them has\n%v", described, rows)
	}
}

// A cast is everyone whom a method or a route is tried with.
type cast struct {
	strangers map[string]caller
	ann       map[protocol.Permission]caller // with that one alone
	bob       caller                         // with all but admin and act-as
	boss      caller                         // with all but admin
}

func newCast(s *site) cast {
	revoked := s.createKey("ann", admin)
	token := s.with(revoked.Key).call("initialize", "{}").get("result.token").Str
	s.revoke(revoked)
	c := cast{ann: map[protocol.Permission]caller{}, bob: s.as("bob", execute, approve, register), boss: s.as("boss", anyKey...), strangers: map[string]caller{
		"no key": s.with(""), "a wrong key": s.with("fermata_" + strings.Repeat("0", 64)),
		"a revoked key": s.with(revoked.Key), "a revoked key's session": s.with(token),
	}}
	for _, permission := range append(permissions{admin}, anyKey...) {
		c.ann[permission] = s.as("ann", permission)
	}
	return c
}

func TestWhoMayCallEachMethod(t *testing.T) {
	t.Parallel()
	s := start(t, server.Config{})
	everyone := newCast(s)
	transports := map[string]func(c caller, method, params string) protocol.Code{
		"HTTP": func(c caller, method, params string) protocol.Code { return outcome(c.call(method, params)) },
		"WebSocket": func(c caller, method, params string) protocol.Code {
			socket, status := c.dial("/rpc")
			if status == http.StatusUnauthorized {
				return protocol.CodeUnauthenticated
			}
			defer socket.conn.CloseNow() //nolint:errcheck // it has done its work
			return outcome(socket.call(method, params))
		},
	}
	for transport, call := range transports {
		for name, row := range methods {
			try := func(who string, c caller, want protocol.Code) {
				params, id := row.params, ""
				if params == "$ID" || params == "$APPROVAL" {
					var approval string
					id, approval = everyone.ann[execute].pause()
					params = strings.NewReplacer("$ID", id, "$APPROVAL", approval).Replace(params)
				} else if strings.Contains(params, "$KEY") {
					params = strings.Replace(params, "$KEY", s.createKey("ann").ID, 1)
				}
				if got := call(c, name, params); got != want {
					t.Errorf("%s by %s, with %s: got %q, want %q", name, transport, who, got, want)
				}
				if id != "" && want != "" { // a refusal changes nothing
					everyone.ann[execute].call("execution.get", id).expect(t, http.StatusOK, `"status":"paused"`)
				}
			}
			for who, c := range everyone.strangers {
				try(who, c, protocol.CodeUnauthenticated)
			}
			for permission, c := range everyone.ann {
				want := protocol.CodeForbidden
				if permission == admin || slices.Contains(row.allowed, permission) {
					want = row.gives
				}
				try("only "+string(permission), c, want)
			}
			toOther := cmp.Or(row.toOther, row.gives)
			if len(row.allowed) == 0 {
				toOther = protocol.CodeForbidden
			}
			try("another user", everyone.bob, toOther)
			if code, differs := toReviewer[name]; differs {
				toOther = code
			}
			try("one who approves for others", everyone.boss, toOther)
		}
	}
}

// outcome is "" only for a result.
func outcome(r reply) protocol.Code {
	if r.code() == "" && !r.get("result").Exists() {
		return protocol.Code(r.body)
	}
	return r.code()
}

// A route's row gives its status for one who is allowed. Any other key gets 403.
type route struct {
	body    string
	allowed permissions
	status  int
}

var routes = map[string]route{
	"POST /rpc":                                 {request("rpc.discover", "{}"), anyKey, http.StatusOK},
	"POST /mcp":                                 {request("initialize", mcpGreeting), anyKey, http.StatusOK},
	"GET /mcp":                                  {"", anyKey, http.StatusBadRequest},
	"DELETE /mcp":                               {"", anyKey, http.StatusBadRequest},
	"POST /api/init":                            {"{}", running, http.StatusOK},
	"GET /api/info":                             {"", anyKey, http.StatusOK},
	"GET /api/runtime":                          {"", anyKey, http.StatusOK},
	"GET /api/definitions":                      {"", running, http.StatusOK},
	"GET /api/search?query=refund":              {"", running, http.StatusOK},
	"POST /api/search":                          {`{"query":"refund"}`, running, http.StatusOK},
	"POST /api/explore":                         {`{"path":"/"}`, running, http.StatusOK},
	"POST /api/execute":                         {`{"code":"return 1"}`, running, http.StatusOK},
	"POST /api/execute/stream":                  {`{"code":"return 1"}`, running, http.StatusOK},
	"POST /api/resume/none":                     {`{"result":1}`, following, http.StatusNotFound},
	"POST /api/token/refresh":                   {"", anyKey, http.StatusUnauthorized}, // it takes only a token
	"GET /registry/KEY/health":                  {"", anyKey, http.StatusOK},
	"POST /registry/KEY/auth/token":             {`{}`, anyKey, http.StatusBadRequest},
	"POST /registry/KEY/register":               {`{}`, permissions{register}, http.StatusBadRequest},
	"POST /registry/KEY/search":                 {`{"intent":"refund","categories":["shop"]}`, running, http.StatusOK},
	"POST /registry/KEY/feedback":               {`{}`, running, http.StatusBadRequest},
	"GET /registry/KEY/agents/none/health":      {"", anyKey, http.StatusNotFound},
	"POST /a2a/none":                            {request("ListTasks", "{}"), running, http.StatusNotFound},
	"POST /a2a/none/message:send":               {`{}`, running, http.StatusNotFound},
	"GET /a2a/none/tasks":                       {"", running, http.StatusNotFound},
	"GET /a2a/none/health":                      {"", running, http.StatusNotFound},
	"GET /a2a/none/.well-known/agent-card.json": {"", running, http.StatusNotFound},
	"WebSocket /swarm/KEY":                      {"", permissions{register}, http.StatusSwitchingProtocols},

	"GET /console/":                                {"", following, http.StatusOK},
	"GET /console/executions":                      {"", following, http.StatusOK},
	"GET /console/executions/none":                 {"", following, http.StatusNotFound},
	"POST /console/executions/none/callbacks/none": {"", following, http.StatusNotFound},
	"POST /console/executions/none/cancel":         {"", running, http.StatusNotFound},
	"GET /console/tools":                           {"", running, http.StatusOK},
	"GET /console/tools/shop.refund":               {"", running, http.StatusOK},
	"GET /console/sources":                         {"", running, http.StatusOK},
	"GET /console/accounts":                        {"", running, http.StatusOK},
	"POST /console/accounts/link":                  {"", running, http.StatusNotFound},
	"POST /console/accounts/unlink":                {"", running, http.StatusNotFound},
	"GET /console/scripts":                         {"", running, http.StatusOK},
	"GET /console/playground":                      {"", running, http.StatusOK},
	"POST /console/playground":                     {"", running, http.StatusBadRequest},
	"POST /console/sign-out":                       {"", anyKey, http.StatusOK},

	"GET /language-models":                {"", permissions{execute, register}, http.StatusOK},
	"GET /agents/":                        {"", permissions{execute, register}, http.StatusOK},
	"POST /agents/":                       {`{}`, permissions{register}, http.StatusUnprocessableEntity},
	"GET /agents/$UUID":                   {"", permissions{execute, register}, http.StatusNotFound},
	"PUT /agents/$UUID":                   {`{}`, permissions{register}, http.StatusNotFound},
	"PATCH /agents/$UUID":                 {`{}`, permissions{register}, http.StatusNotFound},
	"DELETE /agents/$UUID":                {"", permissions{register}, http.StatusNotFound},
	"POST /agents/$UUID/restore":          {"", permissions{register}, http.StatusNotFound},
	"POST /agents/$UUID/run":              {`{"input":"hi"}`, running, http.StatusNotFound},
	"GET /agents/$UUID/runs":              {"", following, http.StatusNotFound},
	"GET /agents/$UUID/runs/none":         {"", following, http.StatusUnprocessableEntity},
	"GET /agents/$UUID/runs/none/stream":  {"", following, http.StatusUnprocessableEntity},
	"POST /agents/$UUID/runs/none/cancel": {"", running, http.StatusUnprocessableEntity},
	"GET /agents/hitl/pending":            {"", following, http.StatusOK},
	"POST /agents/hitl/decision":          {`{"request_id":"none","decision":"approved"}`, following, http.StatusNotFound},

	"GET /tools/":               {"", permissions{execute, register}, http.StatusOK},
	"GET /tools/$UUID":          {"", permissions{execute, register}, http.StatusNotFound},
	"GET /tools/$UUID/script":   {"", permissions{execute, register}, http.StatusNotFound},
	"POST /tools/":              {`{}`, permissions{register}, http.StatusUnprocessableEntity},
	"POST /tools/upload":        {`{}`, permissions{register}, http.StatusUnprocessableEntity},
	"PUT /tools/$UUID":          {`{}`, permissions{register}, http.StatusNotFound},
	"PUT /tools/$UUID/upload":   {`{}`, permissions{register}, http.StatusNotFound},
	"DELETE /tools/$UUID":       {`{}`, permissions{register}, http.StatusNotFound},
	"POST /tools/$UUID/restore": {`{}`, permissions{register}, http.StatusNotFound},
	"GET /mcps/":                {"", permissions{execute, register}, http.StatusOK},
	"GET /mcps/$UUID":           {"", permissions{execute, register}, http.StatusNotFound},
	"GET /mcps/$UUID/tools":     {"", permissions{execute, register}, http.StatusNotFound},
	"POST /mcps/":               {`{}`, permissions{register}, http.StatusUnprocessableEntity},
	"POST /mcps/connect":        {`{}`, permissions{register}, http.StatusUnprocessableEntity},
	"POST /mcps/connect/tools":  {`{}`, permissions{register}, http.StatusUnprocessableEntity},
	"PUT /mcps/$UUID":           {`{}`, permissions{register}, http.StatusNotFound},
	"PATCH /mcps/$UUID":         {`{}`, permissions{register}, http.StatusNotFound},
	"DELETE /mcps/$UUID":        {`{}`, permissions{register}, http.StatusNotFound},
	"POST /mcps/$UUID/restore":  {`{}`, permissions{register}, http.StatusNotFound},
}

func TestWhoMayUseEachRoute(t *testing.T) {
	t.Parallel()
	everyone := newCast(start(t, server.Config{}))
	for name, row := range routes {
		try := func(who string, c caller, want ...int) {
			var got reply
			if path, live := strings.CutPrefix(name, "WebSocket "); live {
				_, got.status = c.dial(path)
			} else {
				got = c.use(strings.Replace(name, "$UUID", "00000000-0000-7000-8000-000000000000", 1), row.body)
			}
			if !slices.Contains(want, got.status) {
				t.Errorf("%s with %s: got %d %.200s, want %v", name, who, got.status, got.body, want)
			}
		}
		for who, c := range everyone.strangers {
			switch {
			case c.credential == "" && strings.Contains(name, "KEY"):
				try(who, c, http.StatusUnauthorized, http.StatusNotFound) // the path is another without one
			case strings.Contains(who, "session") && strings.Contains(name, "/api/"):
				try(who, c, http.StatusUnauthorized, http.StatusForbidden) // as ATP has it
			default:
				try(who, c, http.StatusUnauthorized)
			}
		}
		for permission, c := range everyone.ann {
			want := http.StatusForbidden
			if permission == admin || slices.Contains(row.allowed, permission) {
				want = row.status
			}
			try("only "+string(permission), c, want)
		}
		try("another user", everyone.boss, row.status)
		if !strings.Contains(name, "refresh") {
			try("X-User-ID, and no act-as", everyone.ann[row.allowed[0]].sending("X-User-ID", "bob"), http.StatusForbidden)
		}
		try("another site's page", everyone.ann[admin].sending("Origin", "https://other.example"), http.StatusForbidden)
	}
}

// use first gets the token that a route takes, if it is one of the registry's.
func (c caller) use(route, body string) reply {
	kind, takesToken := map[string]string{"register": "provider", "search": "consumer", "feedback": "consumer"}[strings.TrimPrefix(route, "POST /registry/KEY/")]
	if !takesToken {
		return c.send(route, body)
	}
	issued := c.sending("X-Provider-Secret", strings.Repeat("s3", 32)).send("POST /registry/KEY/auth/token", `{"type":"`+kind+`"}`)
	if issued.status != http.StatusOK {
		return issued
	}
	return c.sending("Authorization", "Bearer "+issued.get("token").Str).send(route, body)
}

func TestWhoMayUseEachMCPTool(t *testing.T) {
	t.Parallel()
	everyone := newCast(start(t, server.Config{}))
	id, _ := everyone.ann[execute].pause()
	cancel := strings.Replace(id, "}", `,"cancel":true}`, 1)
	for _, use := range [][2]string{{"search", `{"query":"refund"}`}, {"execute", `{"code":"return 1"}`}, {"wait", cancel}} {
		for _, permission := range []protocol.Permission{approve, register, actAs} {
			everyone.ann[permission].overMCP().useTool(use[0], use[1]).expect(t, http.StatusOK, "lacks the execute permission")
		}
	}
	bob := everyone.bob.overMCP()
	bob.useTool("wait", id).expect(t, http.StatusOK, "there is no execution")
	bob.useTool("wait", cancel).expect(t, http.StatusOK, "there is no execution")
	everyone.boss.overMCP().useTool("wait", cancel).expect(t, http.StatusOK, `"isError":true`)
	ann := everyone.ann[execute].overMCP()
	everyone.bob.sending("Mcp-Session-Id", ann.header.Get("Mcp-Session-Id")).useTool("wait", "{}").expect(t, http.StatusForbidden, "")
	ann.useTool("wait", cancel).expect(t, http.StatusOK, "cancelled")
}
