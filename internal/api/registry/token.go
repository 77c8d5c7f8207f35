package registry

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"time"

	"github.com/fermata/fermata/internal/auth"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/source/providers"
	"github.com/fermata/fermata/protocol"
)

const (
	tokenLife            = 24 * time.Hour
	secretHeader         = "X-Provider-Secret"
	previousSecretHeader = "X-Previous-Secret"
)

// A role is what a token is for.
type role string

const (
	provider role = "provider"
	consumer role = "consumer"
)

// A token is encrypted, so it can carry a provider's secret to the later register request without anything being stored.
// Any process can decrypt it. It is valid only together with an API key of the same user.
type token struct {
	Role    role            `json:"role"`
	Expires int64           `json:"expires"`
	Proof   providers.Proof `json:"proof,omitzero"`
}

func (s *Server) token(r request) (any, error) {
	var body struct {
		Type role `json:"type"`
	}
	err := r.decode(&body)
	t := token{Role: body.Type, Expires: time.Now().Add(tokenLife).Unix()}
	switch {
	case err != nil:
	case t.Role == consumer:
		err = r.caller.Require(protocol.PermissionExecute)
	case t.Role == provider:
		t.Proof = providers.Proof{Secret: r.Header.Get(secretHeader), Previous: r.Header.Get(previousSecretHeader)}
		if err = r.caller.Require(protocol.PermissionRegister); err == nil {
			err = t.Proof.Validate()
		}
	default:
		err = protocol.Errorf(protocol.CodeInvalidParams, `type must be "provider" or "consumer"`)
	}
	if err != nil {
		return nil, err
	}
	sealed := s.sealer().Seal(nil, nil, codec.MustMarshal(t), []byte(r.caller.User))
	return map[string]string{"token": base64.RawURLEncoding.EncodeToString(sealed), "expires_in": "24h", "token_type": "Bearer"}, nil
}

// accept opens a request's token, which must be for the given role, and decodes its body.
func (s *Server) accept(r request, wanted role, body any) (t token, err error) {
	hint := `Get one from POST auth/token with {"type": "` + string(wanted) + `"}, and send it as Authorization: Bearer.`
	if r.bearer() == "" {
		return t, protocol.Errorf(protocol.CodeUnauthenticated, "the request has no token").WithHint("%s", hint)
	}
	text, err := base64.RawURLEncoding.DecodeString(r.bearer())
	if err == nil {
		text, err = s.sealer().Open(nil, nil, text, []byte(r.caller.User))
	}
	if err != nil || codec.Unmarshal(text, &t) != nil || t.Role != wanted || time.Now().Unix() >= t.Expires {
		return t, protocol.Errorf(protocol.CodeForbidden, "the token has expired, or is not a %s's token of this key's user", wanted).WithHint("%s", hint)
	}
	return t, r.decode(body)
}

func (r request) bearer() string { return auth.Bearer(r.Header.Get("Authorization")) }

func (s *Server) sealer() cipher.AEAD {
	block, _ := aes.NewCipher(s.Identity.Key("registry tokens")) // fails only for a key of another length
	aead, _ := cipher.NewGCMWithRandomNonce(block)               // fails only for a cipher other than AES
	return aead
}
