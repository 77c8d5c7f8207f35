package openapi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/fermata/fermata/internal/outbound"
	"github.com/fermata/fermata/internal/schema"
	"github.com/fermata/fermata/internal/text/redact"
	"github.com/fermata/fermata/internal/text/textfile"
	"github.com/fermata/fermata/protocol"
)

const (
	maxDocumentBytes = 128 << 20
	maxFiles         = 10_000
	maxReferenceHops = 32
	fetchTimeout     = time.Minute
)

// A document is an API description: a root file, and those that it refers to. On disk it
// may refer to other files by relative path; at a URL, to others of that origin.
type document struct {
	location *url.URL // with no scheme for a file
	read     func(file *url.URL) ([]byte, error)
	files    map[string]parsedFile
	root     *node
}

type parsedFile struct {
	root *node
	err  error
}

func openDocument(ctx context.Context, options *Options, header http.Header) (*document, error) {
	d := &document{files: map[string]parsedFile{}, location: &url.URL{Path: filepath.ToSlash(options.Location)}, read: readFile}
	if isURL(options.Location) {
		var err error
		if d.location, err = url.Parse(options.Location); err != nil {
			return nil, errors.New("the document's address is not a valid URL")
		}
		d.read = func(file *url.URL) ([]byte, error) { return fetch(ctx, options, header, file) }
	}
	var err error
	if d.root, err = d.file(d.location); err != nil {
		return nil, err
	}
	version := d.root.str("openapi") + d.root.str("swagger")
	if major, _, _ := strings.Cut(version, "."); major != "2" && major != "3" {
		return nil, fmt.Errorf(`%s is not an OpenAPI 2 or 3 document: it needs a line such as "openapi: 3.1.0"`, outbound.Display(d.location))
	}
	return d, nil
}

func isURL(location string) bool {
	scheme, _, _ := strings.Cut(strings.ToLower(location), "://")
	return scheme == "http" || scheme == "https"
}

func readFile(file *url.URL) ([]byte, error) {
	name := filepath.FromSlash(file.Path)
	if info, err := os.Stat(name); err == nil && info.Size() > maxDocumentBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d bytes", name, maxDocumentBytes)
	}
	return textfile.Read(name)
}

// fetch sends the source's credentials only if the document is served by the API itself.
func fetch(ctx context.Context, options *Options, header http.Header, file *url.URL) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request := &outbound.Request{Method: http.MethodGet, URL: file, Read: true, MaxBytes: maxDocumentBytes}
	if file.User != nil {
		password, _ := file.User.Password()
		request.Credentials = outbound.Auth{Username: file.User.Username(), Password: password}
	} else if base, err := url.Parse(options.expand(options.BaseURL)); err == nil && outbound.SameOrigin(base, file) {
		request.Credentials, request.Header = options.Auth, header
	}
	response, err := options.Client.Do(ctx, request)
	if err != nil {
		return nil, redact.New(options.Auth.Secrets).Error(protocol.AsError(err, ""))
	}
	return textfile.Decode(response.Body)
}

func (d *document) file(location *url.URL) (*node, error) {
	key := location.String()
	file, ok := d.files[key]
	if !ok {
		if len(d.files) == maxFiles {
			return nil, fmt.Errorf("the document has more than %d files", maxFiles)
		}
		var text []byte
		if text, file.err = d.read(location); file.err == nil {
			file.root, file.err = parse(text, location)
		}
		d.files[key] = file
	}
	return file.root, file.err
}

func parse(text []byte, file *url.URL) (*node, error) {
	format, parser := "YAML", parseYAML
	extension := strings.ToLower(path.Ext(file.Path))
	if extension == ".json" || bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		format, parser = "JSON", parseJSON
	}
	root, err := parser(text, file)
	if err != nil {
		return nil, fmt.Errorf("%s is not valid %s: %w", outbound.Display(file), format, err)
	}
	return root, nil
}

// resolve follows references until it reaches something else. It returns nil for nil.
func (d *document) resolve(n *node) (*node, error) {
	for hops := 0; n.get("$ref").is(kindString); hops++ {
		if hops == maxReferenceHops {
			return nil, fmt.Errorf("$ref %q leads back to itself", n.str("$ref"))
		}
		var err error
		if n, err = d.target(n); err != nil {
			return nil, err
		}
	}
	return n, nil
}

// target returns what an object's $ref points at.
func (d *document) target(reference *node) (*node, error) {
	ref := reference.str("$ref")
	address, pointer, _ := strings.Cut(ref, "#")
	location, err := d.locate(reference.file, address)
	if err != nil {
		return nil, fmt.Errorf("$ref %q %w", ref, err)
	}
	n, err := d.file(location)
	if err != nil {
		return nil, fmt.Errorf("$ref %q: %w", ref, err)
	}
	for _, token := range schema.PointerTokens(ref) {
		if i, err := strconv.Atoi(token); err == nil && i >= 0 && i < len(n.list()) {
			n = n.items[i]
		} else {
			n = n.get(token)
		}
	}
	if n == nil || pointer != "" && pointer[0] != '/' {
		return nil, fmt.Errorf("$ref %q points at nothing", ref)
	}
	return n, nil
}

func (d *document) locate(from *url.URL, address string) (*url.URL, error) {
	if address == "" {
		return from, nil
	}
	relative, err := url.Parse(address)
	switch {
	case err != nil:
		return nil, errors.New("is not a valid address")
	case from.Scheme != "":
		if location := from.ResolveReference(relative); outbound.SameOrigin(location, d.location) {
			return location, nil
		}
		return nil, errors.New("is not on the document's own host")
	case relative.Scheme != "" || relative.Host != "" || path.IsAbs(relative.Path):
		return nil, errors.New("is not a relative path")
	default:
		return &url.URL{Path: path.Join(path.Dir(from.Path), relative.Path)}, nil
	}
}
