package config

import (
	"cmp"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/fermata/fermata/internal/config/settings"
	"github.com/fermata/fermata/oauth"
)

// A foreignOAuth is an entry's OAuth client, in the words of Claude Code, Cursor, Gemini CLI or VS Code.
type foreignOAuth struct {
	enabled                                     bool
	id, secret                                  string
	issuer, metadataURL, authorizeURL, tokenURL string
	port, redirectURL                           string
	scopes, audiences                           []string
}

func (o *foreignOAuth) addKeys(entry settings.Keys) {
	o.enabled = true
	keys := settings.Keys{"enabled": settings.Flag(&o.enabled)}
	for into, names := range map[*string]string{
		&o.id: "clientId client_id CLIENT_ID", &o.secret: "clientSecret client_secret CLIENT_SECRET",
		&o.issuer: "issuer", &o.metadataURL: "authServerMetadataUrl", &o.authorizeURL: "authorizationUrl", &o.tokenURL: "tokenUrl",
		&o.port: "callbackPort", &o.redirectURL: "redirectUri redirectUrl redirect_uri",
	} {
		for name := range strings.FieldsSeq(names) {
			keys[name] = settings.Verbatim(into)
		}
	}
	scopes, audiences := settings.List(&o.scopes, settings.Verbatim), settings.List(&o.audiences, settings.Verbatim)
	keys["scopes"], keys["scope"], keys["audiences"], keys["audience"] = scopes, scopes, audiences, audiences
	block := settings.IfMapping(settings.OpenObject(keys), settings.Anything())
	entry["oauth"], entry["oauth2"], entry["auth"] = block, block, block
}

// config is nil if the entry says nothing, and so leaves all to discovery.
func (o *foreignOAuth) config(v *variables) *oauth.Config {
	if !o.enabled || o.id+o.issuer+o.metadataURL+o.tokenURL+o.port == "" && len(o.scopes) == 0 {
		return nil
	}
	value := func(written ...string) string { return strings.TrimSpace(v.replace(strings.Join(written, " "), nil)) }
	wellKnown := regexp.MustCompile(`/\.well-known/(oauth-authorization-server|openid-configuration)`)
	c := &oauth.Config{
		ClientID: value(o.id), ClientSecret: value(o.secret), Scopes: strings.Fields(value(o.scopes...)),
		Issuer:       cmp.Or(value(o.issuer), wellKnown.ReplaceAllString(value(o.metadataURL), "")),
		AuthorizeURL: value(o.authorizeURL), TokenURL: value(o.tokenURL),
	}
	if redirect, err := url.Parse(value(o.redirectURL)); err == nil {
		c.CallbackPort, _ = strconv.Atoi(cmp.Or(value(o.port), redirect.Port())) // with no port it is 0, for any free one
	}
	if audience := value(o.audiences...); audience != "" {
		c.Params = map[string]string{"audience": audience}
	}
	return c
}

// hasAuthorization reports whether headers hold a credential, which those programs prefer to OAuth.
func hasAuthorization(headers map[string]string) bool {
	for name := range headers {
		if strings.EqualFold(name, "Authorization") {
			return true
		}
	}
	return false
}
