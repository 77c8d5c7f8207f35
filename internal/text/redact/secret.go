package redact

import (
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

// This file has all the rules for what counts as a secret.
var (
	secretName = lazily(`(?i)secret|passw|passphrase|credential|authorization|bearer|cookie|token$|` +
		`(api|access|private|signing)[-_]?key|(auth|app|application|admin|master|license|subscription|encryption)[-_]?key$|` +
		`[-_](auth|pwd|pass|pat)$|card[-_]?number|^(auth|pwd|pin|otp|cvv|cvc|ssn)$`)
	// Stored destinations omit the settings whose names match this, so changing it needs a migration.
	suggestiveName = lazily(`(?i)auth|key|token|secret|password|cookie|session`)
	// describingName matches a name that describes a secret without holding one, such as SECRET_NAME or COOKIE_DOMAIN.
	describingName = lazily(`(?i)(name|id|file|path|dir|url|domain|type|mode|header|region|count|status|(?-i:[a-z]At))$`)
	// A setting named just "key" is an API key, but an argument with that name is usually a map key.
	bareKey     = lazily(`(?i)^(x-|-+)?key$`)
	secretShape = lazily(`(?i:^(bearer|basic) \S{8,}$)|eyJ[\w-]{8,}\.[\w-]{8,}\.|PRIVATE KEY-----|://[^/\s:@]+:[^/\s@]+@|` +
		`\b(sk[-_]|gh[pousr]_|xox[abprs]-|AKIA)[\w-]{16,}`)
	// plainSetting matches a boolean, a URL, or a path that cannot be base64, as in GOOGLE_APPLICATION_CREDENTIALS.
	plainSetting = lazily(`^(true|false)$|://|^(/|[A-Z]:\\)(.*[.\\]|[a-z]+/)|^(~|\.\.?)/`)
	// readable matches words and short numbers, as people name things: website-redesign, PROJ-2024, ann@example.com.
	readable = lazily(`^[^\pL\d]*(((\p{Lu}{1,14}|\pL\p{Ll}{0,13}(\p{Lu}\p{Ll}{2,13})*)\d{0,4}|\d{1,8})([^\pL\d]+|$))*$`)
)

// lazily compiles a pattern on first use, so that worker processes never do.
func lazily(expression string) func(string) bool {
	compiled := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
	return func(text string) bool { return compiled().MatchString(text) }
}

// NamesSecret reports whether a name, such as password or apiKey, says that its value is secret.
func NamesSecret(name string) bool { return secretName(name) }

// NamesCredential is [NamesSecret], less the names that only describe one, such as secretName.
func NamesCredential(name string) bool { return secretName(name) && !describingName(name) }

// SuggestsSecret reports whether a name has a word that may mean a secret, as X-Project-Key has.
func SuggestsSecret(name string) bool { return suggestiveName(name) }

// ShapedLikeSecret reports whether text has a bearer token, a JWT, a private key, a URL with
// a password, or a key with a well-known prefix.
func ShapedLikeSecret(text string) bool { return secretShape(text) }

// IsCredential reports whether a setting, such as a header or a variable, is a credential. If its name is
// ambiguous, a value made of ordinary words is not one.
func IsCredential(name, value string) bool {
	switch {
	case plainSetting(value):
		return false
	case NamesCredential(name), bareKey(name):
		return true
	}
	return !readable(value) && !filepath.IsAbs(value) && (secretName(name) || suggestiveName(name) || secretShape(value))
}

// MayAuthenticate is [IsCredential] for a header that was configured as authentication. Any name may then
// be a credential's, except a descriptive one such as X-Project-Id.
func MayAuthenticate(name, value string) bool {
	return IsCredential(name, value) || !describingName(name) && !plainSetting(value) && !readable(value)
}

// InSetting returns the secrets in a setting.
func InSetting(name, value string) []string {
	if value = strings.TrimSpace(value); !IsCredential(name, value) {
		return InURL(value)
	}
	secrets := WithoutScheme(value)
	if cookies, err := http.ParseCookie(value); err == nil && strings.EqualFold(name, "Cookie") {
		for _, cookie := range cookies {
			if len(cookie.Value) >= MinSettingBytes && !readable(cookie.Value) {
				secrets = append(secrets, cookie.Value)
			}
		}
	}
	return secrets
}

// WithoutScheme returns a credential both whole and without its scheme: "Bearer abc" and "abc".
func WithoutScheme(credential string) []string {
	return []string{credential, credential[strings.LastIndexByte(credential, ' ')+1:]}
}

// MinSettingBytes is the length below which a setting is not a credential, whatever its name, as in auth=false.
const MinSettingBytes = 6

// InURL returns the password of an address, and the credentials in its query.
func InURL(address string) []string {
	parsed, err := url.Parse(strings.TrimSpace(address))
	if err != nil || parsed.Host == "" {
		return nil
	}
	secrets := InQuery(address, IsCredential)
	if password, _ := parsed.User.Password(); password != "" {
		// Add "user:password@" too, which is long enough to be redacted in results even if the password is not.
		secrets = append(secrets, password, parsed.User.Username()+":"+password+"@")
	}
	return secrets
}

// InQuery returns the values in the query of an address that a rule, such as [IsCredential], picks.
func InQuery(address string, picks func(name, value string) bool) (secrets []string) {
	_, query, _ := strings.Cut(strings.TrimSpace(address), "?")
	for pair := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(pair, "=")
		plain, _ := url.QueryUnescape(value) // empty if it is not well escaped
		if len(value) >= MinSettingBytes && picks(name, value) {
			secrets = append(secrets, value, plain)
		}
	}
	return secrets
}

// InPath returns the parts of an address's path that look like keys, which is where some hosted servers put theirs.
func InPath(address string) (secrets []string) {
	const minKeyBytes = 16
	parsed, err := url.Parse(address)
	if err != nil {
		return nil
	}
	for part := range strings.SplitSeq(parsed.EscapedPath(), "/") {
		if len(part) >= minKeyBytes && (strings.ContainsAny(part, "0123456789") || !readable(part)) {
			secrets = append(secrets, part)
		}
	}
	return secrets
}
