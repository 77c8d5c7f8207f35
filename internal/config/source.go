package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/policy"
	a2asource "github.com/fermata/fermata/internal/source/a2a"
	"github.com/fermata/fermata/internal/source/graphql"
	mcpsource "github.com/fermata/fermata/internal/source/mcp"
	"github.com/fermata/fermata/internal/source/openapi"
	"github.com/fermata/fermata/oauth"
	"github.com/fermata/fermata/protocol"
)

// A Source is a set of tools. Set one of OpenAPI, MCP, GraphQL, A2A and Scripts.
type Source struct {
	// The path or URL of an OpenAPI document, in JSON or YAML.
	OpenAPI string `key:"openapi" as:"path"`
	MCP     *MCP
	// A GraphQL endpoint, or only its URL.
	GraphQL *GraphQL `key:"graphql"`
	// The URL of an A2A agent, or of its card.
	A2A string `key:"a2a"`
	// Saved scripts, by the name of the tool.
	Scripts map[string]Script `key:"scripts"`

	// Where requests go. OpenAPI only. Default: the document's first server.
	BaseURL string `key:"baseUrl"`
	// Values for the `{names}` in a server's address. OpenAPI only. Default: the document's.
	Variables map[string]string `key:"variables" as:"blank"`
	// An operation is a tool only if it matches every list here. OpenAPI only.
	Include Filter `key:"include"`
	// An operation that matches any list here is no tool. OpenAPI only.
	Exclude Filter `key:"exclude"`

	// Credentials, for a source that is reached over HTTP. Scripts never see them.
	Auth Auth `key:"auth"`
	// Sent with every request.
	Headers map[string]string `key:"headers" as:"blank"`

	// Which calls wait for a person, if no rule decides. `writes` is anything but a read. Default: `writes`; for scripts, `never`.
	Approval protocol.ApprovalMode `key:"approval" oneof:"writes destructive always never"`
	// Patterns of the tools that change nothing, whatever they say of themselves. They match own names, not aliases.
	Reads []string `key:"reads"`
	// Whether a loop's next reads may be sent early, and so perhaps in vain. Default: `true` for OpenAPI and GraphQL.
	ReadAhead *bool `key:"readAhead"`
}

// An MCP server is a process to start, or a URL.
type MCP struct {
	// The program to start. No shell is involved.
	Command string `key:"command"`
	// Its arguments. A leading `~` is the home folder, here and in `command`, `env` and any path.
	Args []string `key:"args" as:"argument"`
	// Its variables. It inherits only basics such as `PATH` and `HOME`, and gets `FERMATA_STARTED_BY`,
	// which keeps Fermata from starting itself without end.
	Env map[string]string `key:"env" as:"blank"`
	// Its folder. Default: the config file's.
	Dir string `key:"cwd" as:"path"`
	// The server's address, in place of a command.
	URL string `key:"url"`
	// How that address is reached. Default: whichever the server speaks.
	Transport string `key:"transport" oneof:"http sse"`
	// Has all users share one process or session, with whatever state it holds. Default: `false`.
	Shared bool `key:"shared"`
	// Patterns of the own names of the tools to offer. Default: all.
	IncludeTools []string `key:"includeTools,nonempty"`
	// Patterns of the tools to leave out. One that matches no tool leaves out any whose name is one typo from it.
	ExcludeTools []string `key:"excludeTools"`
}

// GraphQL names an endpoint.
type GraphQL struct {
	// The endpoint.
	URL string `key:"url,required,short"`
	// A file of SDL or of introspection JSON. Default: the endpoint is asked.
	Schema string `key:"schema" as:"path"`
}

// A Filter matches the operations of an OpenAPI document.
type Filter struct {
	// The operations' tags.
	Tags []string `key:"tags,nonempty"`
	// Paths as the document writes them. `*` stands for text within a segment and `**` for any; `/admin/**` also matches `/admin`.
	Paths []string `key:"paths,nonempty"`
	// HTTP methods.
	Methods []string `key:"methods,nonempty"`
}

// Auth holds a source's credentials.
type Auth struct {
	// A token for `Authorization: Bearer`. Set only one of `bearer`, `basic` and `apiKey`.
	Bearer string `key:"bearer"`
	// The user of HTTP basic authentication.
	Username string `key:"basic.username,required"`
	// That user's password.
	Password string `key:"basic.password" as:"blank"`
	// A key, sent where the document's security scheme puts it. `apiKey: KEY` is short for this.
	APIKey string `key:"apiKey.value,required,short"`
	// Sends the key in this header instead.
	Header string `key:"apiKey.header"`
	// Sends the key in this query parameter instead.
	Query string `key:"apiKey.query"`
	// Sends the token of each user's own account, in place of `bearer` and `basic`.
	OAuth *oauth.Config `key:"oauth"`
	// A `bearer`, `basic` or `apiKey` for each of the document's security schemes, by name. OpenAPI only.
	Schemes map[string]Auth `key:"schemes" only:"bearer basic apiKey"`
	// A PEM file with a client certificate, for mutual TLS. OpenAPI only.
	Certificate string `key:"certificate" as:"path"`
	// A PEM file with its private key. Default: the certificate's file.
	Key string `key:"key" as:"path"`
}

func (a Auth) static() outbound.Auth {
	return outbound.Auth{Bearer: a.Bearer, Username: a.Username, Password: a.Password, APIKey: a.APIKey, Header: a.Header, Query: a.Query}
}

// Validate refuses credentials that exclude each other.
func (a *Auth) Validate() error {
	switch bearer, basic, apiKey := a.Bearer != "", a.Username != "", a.APIKey != ""; {
	case countTrue(bearer, basic, apiKey) > 1:
		return errors.New("takes only one of bearer, basic and apiKey; put any other credential in headers")
	case a.OAuth != nil && (bearer || basic):
		return errors.New("takes oauth in place of bearer and basic, as all three use the Authorization header")
	case a.Header != "" && a.Query != "":
		return errors.New("sends its apiKey in a header or in the query, not in both")
	case a.Key != "" && a.Certificate == "":
		return errors.New("has a key but no certificate; an API key is apiKey")
	}
	return nil
}

// Validate finds the mistakes that no retry could mend, and that show without any I/O.
func (s *Source) Validate() error {
	kinds := countTrue(s.OpenAPI != "", s.MCP != nil, s.GraphQL != nil, s.A2A != "", s.Scripts != nil)
	switch badAuth := s.Auth.Validate(); {
	case kinds == 0:
		return errors.New("needs openapi, mcp, graphql, a2a or scripts")
	case kinds > 1:
		return errors.New("takes only one of openapi, mcp, graphql, a2a and scripts; make a source of each")
	case badAuth != nil:
		return fmt.Errorf("has an auth that %w", badAuth)
	case s.OpenAPI == "" && (s.BaseURL+s.Auth.Certificate != "" || len(s.Variables)+len(s.Auth.Schemes)+s.Include.size()+s.Exclude.size() > 0):
		return errors.New("has no openapi, so it takes no baseUrl, variables, include, exclude, auth.schemes or auth.certificate")
	case s.Scripts != nil && (len(s.Headers) > 0 || s.Auth.Bearer+s.Auth.Username+s.Auth.APIKey != ""):
		return errors.New("has scripts, so it takes no auth or headers")
	case s.Auth.OAuth != nil && (s.Scripts != nil || s.MCP != nil && s.MCP.URL == ""):
		return errors.New("is not reached over HTTP, so it takes no auth.oauth")
	}
	for name, script := range s.Scripts {
		if err := script.validate(); err != nil {
			return fmt.Errorf("has a script %q that %w", name, err)
		}
	}
	if s.Auth.OAuth != nil {
		if err := ValidateOAuth(s.Auth.OAuth, s.MCP != nil, s.GraphQL != nil || s.A2A != ""); err != nil {
			return fmt.Errorf("has an auth.oauth that %w", err)
		}
	}
	if err := cmp.Or(s.Approval.Validate(), s.validateOptions()); err != nil {
		return fmt.Errorf("is not valid: %w", err)
	}
	return nil
}

// validateOptions asks the package that will load the source.
func (s *Source) validateOptions() error {
	switch {
	case s.OpenAPI != "":
		return OpenAPIOptions(s).Validate()
	case s.MCP != nil && s.MCP.Shared && s.Auth.OAuth != nil && s.Auth.OAuth.Flow != oauth.FlowClientCredentials:
		return errors.New("users with accounts of their own cannot share a session: remove mcp.shared")
	case s.MCP != nil:
		return MCPOptions(s).Validate()
	case s.GraphQL != nil:
		return GraphQLOptions(s).Validate()
	case s.A2A != "":
		return A2AOptions(s).Validate()
	}
	return nil
}

// ValidateOAuth also requires a client id, unless the source can register a client, and an issuer if needsIssuer.
func ValidateOAuth(config *oauth.Config, registers, needsIssuer bool) error {
	switch {
	case !registers && config.Provider == nil && config.ClientID == "":
		return errors.New("needs a clientId")
	case needsIssuer && !config.NamesIssuer():
		return errors.New("needs a preset, an issuer, or an authorizeUrl and a tokenUrl")
	}
	return config.Validate()
}

// OpenAPIOptions returns the options that an OpenAPI source's settings decide.
func OpenAPIOptions(s *Source) *openapi.Options {
	options := &openapi.Options{
		Location: s.OpenAPI, BaseURL: s.BaseURL, Variables: s.Variables,
		Include: openapi.Filter(s.Include), Exclude: openapi.Filter(s.Exclude), Reads: s.isRead(),
		Auth: s.Auth.static(), Schemes: map[string]outbound.Auth{}, Headers: s.Headers,
		CertificateFile: s.Auth.Certificate, KeyFile: s.Auth.Key,
	}
	for scheme, auth := range s.Auth.Schemes {
		options.Schemes[scheme] = auth.static()
	}
	return options
}

// GraphQLOptions returns the options that a GraphQL source's settings decide.
func GraphQLOptions(s *Source) *graphql.Options {
	return &graphql.Options{URL: s.GraphQL.URL, Schema: s.GraphQL.Schema, Auth: s.Auth.static(), Headers: s.Headers, Reads: s.isRead()}
}

// MCPOptions returns the options that an MCP source's settings decide.
func MCPOptions(s *Source) *mcpsource.Options {
	m := s.MCP
	return &mcpsource.Options{
		Command: m.Command, Args: m.Args, Env: m.Env, Dir: m.Dir,
		URL: strings.TrimSpace(m.URL), Transport: m.Transport, Auth: s.Auth.static(), Headers: s.Headers,
	}
}

// A2AOptions returns the options that an A2A source's settings decide.
func A2AOptions(s *Source) *a2asource.Options {
	return &a2asource.Options{URL: s.A2A, Auth: s.Auth.static(), Headers: s.Headers}
}

// isRead returns the test of whether Reads has a tool's own name, or nil if it has none.
func (s *Source) isRead() func(name string) bool {
	if len(s.Reads) == 0 {
		return nil
	}
	matches := policy.Matcher(s.Reads...)
	return func(name string) bool { return matches(name) }
}

// CheckFiles reports a missing file at once. A source with a misspelt path would be retried for ever.
func CheckFiles(s *Source) error {
	paths := []string{s.Auth.Certificate, s.Auth.Key}
	if !IsURL(s.OpenAPI) {
		paths = append(paths, s.OpenAPI)
	}
	if s.GraphQL != nil {
		paths = append(paths, s.GraphQL.Schema)
	}
	for _, path := range paths {
		if info, err := os.Stat(path); path != "" && err != nil {
			return err
		} else if err == nil && info.IsDir() {
			return fmt.Errorf("%s is a folder, not a file", path)
		}
	}
	return nil
}

// IsURL tells an address from a path.
func IsURL(location string) bool { return strings.Contains(location, "://") }

func (f Filter) size() int { return len(f.Tags) + len(f.Paths) + len(f.Methods) }

func countTrue(conditions ...bool) int {
	return len(slices.DeleteFunc(conditions, func(holds bool) bool { return !holds }))
}
