package rpc

import (
	"context"

	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/jsonrpc"
	"github.com/fermata/fermata/protocol"
)

// handle authenticates and rate-limits a request, and returns the work that serves it.
func (cn *connection) handle(request jsonrpc.Request) (jsonrpc.Work, error) {
	who, err := cn.authenticate(request)
	if err != nil {
		return nil, err
	}
	c := call{cn, request, who}
	if cn.header == nil { // whoever has the stream started the server, and has no rate limit
		return c.begin()
	}
	leave, err := cn.Admit(cn.socket, who, func() bool { return isUrgent(request) })
	if err != nil {
		cn.refusal = err
		return nil, err
	}
	cn.admitted = true
	work, err := c.begin()
	if work == nil {
		leave()
		return nil, err
	}
	return func(ctx context.Context) (any, error) {
		defer leave()
		ctx, stop := who.While(ctx)
		defer stop()
		return work(ctx)
	}, nil
}

// isUrgent reports whether a request answers or ends something, and so must not be held up by the user's other requests.
func isUrgent(request jsonrpc.Request) bool {
	var params struct {
		Answers []struct{} `json:"answers"`
		Plan    *struct{}  `json:"plan"`
		Code    string     `json:"code"`
	}
	switch request.Method {
	case protocol.MethodResume:
		return codec.Unmarshal(request.Params, &params) == nil && (len(params.Answers) > 0 || params.Plan != nil)
	case protocol.MethodOAuthConfirm: // with no code, it only waits
		return codec.Unmarshal(request.Params, &params) == nil && params.Code != ""
	case protocol.MethodCancel, protocol.MethodKeysRevoke:
		return true
	}
	return false
}

// authenticate returns the connection's principal. If there is none yet, an apiKey in the params authenticates the connection.
func (cn *connection) authenticate(request jsonrpc.Request) (*auth.Principal, error) {
	if who := cn.principal.Load(); who != nil {
		return who, who.Check()
	}
	var params struct {
		APIKey string `json:"apiKey"`
	}
	takesKey := request.Method == protocol.MethodInitialize || request.Method == protocol.MethodExecute
	if !takesKey || codec.Unmarshal(request.Params, &params) != nil || params.APIKey == "" {
		return nil, auth.ErrNoCredentials
	}
	who, err := cn.FromKey(params.APIKey, cn.header)
	if err == nil {
		err = cn.Charge(cn.socket, who.Caller.User)
	}
	if err != nil {
		cn.refusal = err
		return nil, err
	}
	cn.principal.Store(who)
	cn.endWithKey(who)
	return who, nil
}

// endWithKey has a live connection close when who's key is revoked.
func (cn *connection) endWithKey(who *auth.Principal) {
	if p, live := cn.peer.(*peer); live && who != nil && who.Revoked() != nil {
		go func() {
			select {
			case <-who.Revoked():
				p.conn.Close()
			case <-p.Done():
			}
		}()
	}
}

// takeKey clears an apiKey from the params. The caller is already authenticated, so the key must be valid, and the same
// key that it authenticated with.
func (c call) takeKey(key *string) error {
	if *key == "" {
		return nil
	}
	shown, err := c.Identity.FromKey(*key)
	*key = ""
	if err == nil && shown.Caller.Key != c.who.Caller.Key {
		return protocol.Errorf(protocol.CodeInvalidParams, "apiKey is not the key that this request or connection already has").
			WithHint("Leave it out, or use a connection of its own.")
	}
	return err
}
