package outbound

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Validate refuses credentials that contradict each other or are incomplete.
func (a Auth) Validate() error {
	switch {
	case a.Bearer != "" && a.Username+a.Password != "":
		return errors.New("auth has both a bearer token and a username or password: keep one")
	case a.APIKey == "" && a.Header+a.Query+a.Cookie != "":
		return errors.New("auth.apiKey has a header or query, but no value")
	}
	return nil
}

// LacksPlace reports whether there is an API key, and nowhere to put it.
func (a Auth) LacksPlace() bool { return a.APIKey != "" && a.Header+a.Query+a.Cookie == "" }

// ParseURL reads the address of an upstream. Its error never quotes it, as it may hold a secret.
func ParseURL(setting, text string) (*url.URL, error) {
	switch address, err := url.Parse(strings.TrimSpace(text)); {
	case err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https":
		return nil, fmt.Errorf("set %s to a full address, such as https://api.example.com/v1", setting)
	case address.User != nil:
		return nil, errors.New("an address cannot hold credentials: move them to auth.basic")
	default:
		return address, nil
	}
}

// ValidateEndpoint checks the settings of an upstream that has no document to say where a key goes.
func ValidateEndpoint(address string, auth Auth, headers map[string]string) error {
	if auth.LacksPlace() {
		return errors.New("auth does not say where its apiKey goes: give it a header or a query, or use bearer")
	}
	_, badAddress := ParseURL("url", address)
	_, _, badHeader := FixedHeader(headers)
	return cmp.Or(badAddress, badHeader, auth.Validate())
}

// FixedHeader reads the headers that a source sends with every request. It also returns the
// values of those whose names suggest a credential, for [Auth.Secrets].
func FixedHeader(headers map[string]string) (header http.Header, secrets []string, err error) {
	header = http.Header{}
	for name, value := range headers {
		value = strings.TrimSpace(value)
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, nil, fmt.Errorf("the header %q has a character that HTTP does not allow", name)
		}
		header.Set(name, value)
		if NamesSecret(name) {
			secrets = append(secrets, value, value[strings.LastIndexByte(value, ' ')+1:]) // as in "Bearer abc"
		}
	}
	return header, secrets, nil
}

// NamesSecret reports whether the name of a setting suggests that its value is a credential.
func NamesSecret(name string) bool {
	named := func(word string) bool { return strings.Contains(strings.ToLower(name), word) }
	return slices.ContainsFunc([]string{"auth", "key", "token", "secret", "password", "cookie", "session"}, named)
}

// MinSecretBytes tells a credential from a setting with a suggestive name, such as auth=false.
const MinSecretBytes = 6

// QuerySecrets returns the credentials in the query of an address that the operator gave.
func QuerySecrets(address string) (secrets []string) {
	_, query, _ := strings.Cut(strings.TrimSpace(address), "?")
	for pair := range strings.SplitSeq(query, "&") {
		if name, value, _ := strings.Cut(pair, "="); NamesSecret(name) && len(value) >= MinSecretBytes {
			plain, _ := url.QueryUnescape(value) // empty if it is not well escaped
			secrets = append(secrets, value, plain)
		}
	}
	return secrets
}

// Display leaves out the parts of an address that may hold credentials.
func Display(address *url.URL) string {
	if address.Scheme == "" {
		return address.Path
	}
	return address.Scheme + "://" + address.Host + address.EscapedPath()
}
