package authserver

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-oauth2/oauth2/v4"
	"github.com/go-oauth2/oauth2/v4/models"

	"github.com/fermata/fermata/internal/auth/oauthutil"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/protocol"
)

const (
	// MaxDocumentBytes bounds a client's metadata, and any other body.
	MaxDocumentBytes = 64 << 10
	maxIDBytes       = 4 << 10
	fetchTimeout     = 10 * time.Second
)

// A Client is what a host says of itself (RFC 7591).
type Client struct {
	ID           string   `json:"client_id,omitempty"`
	Name         string   `json:"client_name,omitempty"`
	RedirectURIs []string `json:"redirect_uris"`
}

// Register serves dynamic client registration. Anyone may register, so nothing is stored: the client id encodes the metadata.
func Register(document []byte) (any, error) {
	var c Client
	if err := codec.Unmarshal(document, &c); err != nil {
		return nil, &Error{"invalid_client_metadata", "the body is not a client's metadata: " + err.Error()}
	}
	if len(c.RedirectURIs) == 0 || slices.ContainsFunc(c.RedirectURIs, func(text string) bool { return parseRedirect(text) == nil }) {
		return nil, &Error{"invalid_redirect_uri", "give redirect_uris, each with HTTPS, HTTP to loopback or an app's own scheme, and with no fragment"}
	}
	c.ID = ""
	if c.ID = base64.RawURLEncoding.EncodeToString(codec.MustMarshal(c)); len(c.ID) > maxIDBytes {
		return nil, &Error{"invalid_client_metadata", "client_name and redirect_uris take more than 3,000 bytes"}
	}
	return struct {
		Client
		Method        string   `json:"token_endpoint_auth_method"`
		GrantTypes    []string `json:"grant_types"`
		ResponseTypes []string `json:"response_types"`
	}{c, "none", []string{"authorization_code", "refresh_token"}, []string{"code"}}, nil
}

// client reads an id from [Register], or the metadata document that is at the id's address.
func (s *Server) client(ctx context.Context, id string) (c Client, err error) {
	if !strings.HasPrefix(id, "https://") {
		if document, err := base64.RawURLEncoding.DecodeString(id); err != nil || len(id) > maxIDBytes || codec.Unmarshal(document, &c) != nil {
			return c, protocol.Errorf(protocol.CodeInvalidParams, "the host's client_id is not known here").
				WithHint("Remove this server from the host, and add it again with no client id.")
		}
		return c, nil
	}
	if c, err = s.fetch(ctx, id); err != nil {
		return c, protocol.Errorf(protocol.CodeInvalidParams, "the host's metadata at %.200q cannot be used: %v", id, err)
	}
	return c, nil
}

func (s *Server) fetch(ctx context.Context, id string) (c Client, err error) {
	address, err := url.Parse(id)
	if err != nil || address.User != nil || strings.Contains(id, "#") || len(address.Path) < 2 {
		return c, errors.New("its address needs a path, and may have no user or fragment")
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	reply, err := s.options.Guarded.Do(ctx, &outbound.Request{
		Method: http.MethodGet, URL: address, Read: true, MaxBytes: MaxDocumentBytes,
		CheckRedirect: func(string, *url.URL) error { return errors.New("it redirects") },
	})
	if err != nil {
		return c, err
	}
	if codec.Unmarshal(reply.Body, &c) != nil || c.ID != id {
		return c, errors.New("it is not JSON with that client_id")
	}
	return c, nil
}

// parseRedirect returns nil for an address to which no code may be sent.
func parseRedirect(text string) *url.URL {
	address, err := url.Parse(text)
	if err != nil || address.User != nil || address.Opaque != "" || strings.Contains(text, "#") {
		return nil
	}
	switch address.Scheme {
	case "https":
		if address.Host == "" {
			return nil
		}
	case "http":
		if !oauthutil.OnLoopback(address) {
			return nil
		}
	case "", "javascript", "vbscript", "data", "blob", "file", "about", "ftp", "ws", "wss":
		return nil
	}
	return address
}

// registered reports whether the client registered exactly this redirect URI. On loopback, the port may differ (RFC 8252).
func (c Client) registered(to *url.URL) bool {
	comparable := func(address url.URL) string {
		if address.Scheme == "http" {
			address.Host = address.Hostname()
		}
		return address.String()
	}
	return slices.ContainsFunc(c.RedirectURIs, func(text string) bool {
		known := parseRedirect(text)
		return known != nil && comparable(*known) == comparable(*to)
	})
}

// publicClients is a client store that accepts any id. A client that has a code was already checked at consent.
type publicClients struct{}

func (publicClients) GetByID(_ context.Context, id string) (oauth2.ClientInfo, error) {
	return &models.Client{ID: id, Public: true}, nil
}
