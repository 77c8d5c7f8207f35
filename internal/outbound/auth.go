package outbound

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"html"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// Credentials authenticate requests. They are safe for concurrent use.
type Credentials interface {
	// Authorize adds credentials to a request that is about to leave for their origin, and
	// returns the secrets among them, which the client then keeps out of all that it returns.
	// A [*protocol.Error] reaches the caller as it is.
	Authorize(request *http.Request) (secrets []string, err error)
}

// Auth holds credentials that never change. The zero value adds none.
type Auth struct {
	Bearer             string
	Username, Password string
	APIKey             string
	// Header, Query and Cookie name the place of APIKey.
	Header, Query, Cookie string
	// Secrets travel some other way, such as in a request's own headers.
	Secrets []string
}

// Authorize implements [Credentials].
func (a Auth) Authorize(request *http.Request) ([]string, error) {
	found := slices.Clone(a.Secrets)
	if a.Username != "" || a.Password != "" {
		pair := base64.StdEncoding.EncodeToString([]byte(a.Username + ":" + a.Password))
		request.Header.Set("Authorization", "Basic "+pair)
		found = append(found, pair, cmp.Or(a.Password, a.Username)) // a name alone is a key
	}
	// A token that was read from a file often ends in a line break.
	if token := strings.TrimSpace(a.Bearer); token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
		found = append(found, token)
	}
	if key := strings.TrimSpace(a.APIKey); key != "" {
		a.placeKey(request, key)
		found = append(found, key, key[strings.LastIndexByte(key, ' ')+1:]) // as in "Token abc"
	}
	return found, nil
}

func (a Auth) placeKey(request *http.Request, key string) {
	if a.Header != "" {
		request.Header.Set(a.Header, key)
	}
	if a.Cookie != "" {
		request.AddCookie(&http.Cookie{Name: a.Cookie, Value: key}) //nolint:gosec // A request's cookie has no attributes.
	}
	if a.Query != "" {
		prefix := url.QueryEscape(a.Query) + "="
		others := withoutPairs(request.URL.RawQuery, func(pair string) bool { return strings.HasPrefix(pair, prefix) })
		request.URL.RawQuery = strings.TrimPrefix(others+"&"+prefix+url.QueryEscape(key), "&")
	}
}

// withoutPairs removes pairs from a query, and leaves the order and spelling of the rest.
func withoutPairs(query string, unwanted func(pair string) bool) string {
	return strings.Join(slices.DeleteFunc(strings.Split(query, "&"), unwanted), "&")
}

// secrets are the credentials that an exchange has sent.
type secrets []string

const redacted = "[redacted]"

// A shorter secret, such as the password "admin", occurs in honest data by chance.
const minDistinctiveBytes = 12

// distinctive returns the secrets that can be scrubbed from a result without spoiling it.
func (s secrets) distinctive() secrets {
	return slices.DeleteFunc(slices.Clone(s), func(secret string) bool { return len(secret) < minDistinctiveBytes })
}

func (s secrets) scrub(text []byte) []byte {
	for _, spelling := range s.spellings() {
		if bytes.Contains(text, []byte(spelling)) {
			text = bytes.ReplaceAll(text, []byte(spelling), []byte(redacted))
		}
	}
	return text
}

func (s secrets) occurIn(text string) bool {
	return slices.ContainsFunc(s.spellings(), func(spelling string) bool { return strings.Contains(text, spelling) })
}

var (
	// Go escapes these in JSON, and PHP the slash.
	escapeMarkup = strings.NewReplacer("<", `\u003c`, ">", `\u003e`, "&", `\u0026`)
	escapeSlash  = strings.NewReplacer("/", `\/`)
)

// spellings are the ways in which an upstream may echo the secrets, the longest first.
func (s secrets) spellings() []string {
	var all []string
	for _, secret := range s {
		if secret == "" {
			continue
		}
		if url.QueryEscape(secret) == secret { // as most keys are, which nothing escapes
			all = append(all, secret)
			continue
		}
		quoted := quote([]byte(secret))
		inJSON := string(quoted[1 : len(quoted)-1])
		all = append(all, secret, url.QueryEscape(secret), url.PathEscape(secret), html.EscapeString(secret),
			inJSON, escapeMarkup.Replace(inJSON), escapeSlash.Replace(inJSON))
	}
	slices.SortFunc(all, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	return slices.Compact(all)
}
