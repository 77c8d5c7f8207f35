package openapi

import (
	"errors"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/fermata/fermata/internal/source/effect"
	"github.com/fermata/fermata/protocol"
)

// This file works out which operations a link may reach, allowing for the different ways in which servers parse URLs.

const (
	maxLinkBytes    = 16 << 10
	maxLinkSegments = 40
)

// ambiguous matches a decoded path that servers and proxies read in different ways: with an empty
// segment, dots or spaces that some drop, a second layer of escapes, or what may end a path or a segment.
var ambiguous = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`//|[.\pZ](/|$)|[./]\pZ*#|/\pZ|%[[:xdigit:]]{2}|%[uU][[:xdigit:]]{4}|[\\;?\pC\x{FFFD}\x{FF0E}\x{FF0F}\x{FF3C}]`)
})

// A pair is one name=value of a query. written is its escaped text.
type pair struct{ name, value, written string }

// checkAddress rejects a link that is too long or ambiguous, and returns its query's pairs in order.
func checkAddress(address *url.URL) (query []pair, err error) {
	if len(address.Path)+len(address.RawQuery) > maxLinkBytes || strings.Count(address.Path, "/") > maxLinkSegments {
		return nil, errors.New("the link is too long")
	}
	if ambiguous().MatchString(address.Path) {
		return nil, errors.New(`servers differ in how they read such a path, with // or ; or a segment that ends in a dot: call the operation by its name`)
	}
	for written := range strings.FieldsFuncSeq(address.RawQuery, func(r rune) bool { return r == '&' }) {
		values, err := url.ParseQuery(written)
		if err != nil {
			return nil, errors.New("its query has a semicolon, or a % that starts no escape")
		}
		for name := range values {
			query = append(query, pair{name, values.Get(name), escape(written, "%=+!$'()*,/:?@[]")})
		}
	}
	return query, nil
}

// checkMethod rejects a method override in a query. Pass only undeclared pairs: a declared ?method=card may be a filter.
func checkMethod(query []pair) error {
	if slices.ContainsFunc(query, func(p pair) bool { return slices.Contains(methodNames, foldName(p.name)) }) {
		return errors.New("its query names another method, and it only reads")
	}
	return nil
}

// methodNames are the query names that override the HTTP method, as [methodHeaders] do, in [foldName]'s form.
var methodNames = []string{"method", "httpmethod", "xhttpmethod", "xhttpmethodoverride", "xmethodoverride"}

// foldName normalizes a query name, so that names a server may treat alike, such as page_size and pageSize[], are equal.
func foldName(name string) string {
	name, _, _ = strings.Cut(strings.TrimLeft(name, "[ "), "[")
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(unicode.ToUpper(r))
		}
		return -1
	}, name)
}

func addPairs(address *url.URL, pairs []pair) {
	for _, p := range pairs {
		address.RawQuery = strings.TrimPrefix(address.RawQuery+"&"+p.written, "&")
	}
}

// sendsItself reports whether the fixed query or the credentials supply p's name, in which case the link's pair is dropped.
func (op *operation) sendsItself(p pair) bool {
	_, fixed := op.fixed(p.name)
	return fixed || op.credentials.occupy(inQuery, p.name)
}

// locate returns the routes that a GET of address may reach, and the escaped rest of its path beyond them. Prefixes count,
// since servers let a last variable span segments, and serve undocumented paths below documented ones.
func (f *fetcher) locate(address *url.URL) (reached []*route, rest string) {
	whole := strings.TrimSuffix(address.EscapedPath(), "/")
	for prefix := whole; ; prefix = prefix[:max(strings.LastIndexByte(prefix, '/'), 0)] {
		if prefix != whole && (prefix == "" || strings.EqualFold(prefix, f.basePath)) {
			return nil, "" // a route for the root says nothing of what is below it
		}
		if reached = f.closest(prefix, address.RawQuery); reached != nil || prefix == "" {
			return reached, whole[len(prefix):]
		}
	}
}

func (f *fetcher) closest(escapedPath, query string) (best []*route) {
	for _, reading := range readingsOf(escapedPath) {
		found := f.general.routes.closest(&url.URL{Path: reading, RawQuery: query}, func(r *route) bool { return r.method == http.MethodGet || r.anyMethod })
		if found != nil && (best == nil || found[0].literal > best[0].literal) {
			best = found
		}
	}
	if gets := slices.DeleteFunc(slices.Clone(best), func(r *route) bool { return r.method != http.MethodGet }); len(gets) > 0 {
		return gets
	}
	return best
}

// readingsOf returns the ways a server may read a path: with %2F decoded or not, with or without a suffix such as .json,
// and cut at a # or not, since a proxy that decodes "Invoice #7.pdf" ends the path there.
func readingsOf(escapedPath string) (readings []string) {
	for _, text := range []string{strings.NewReplacer("%2F", "%252F", "%2f", "%252F").Replace(escapedPath), escapedPath} {
		decoded, _ := url.PathUnescape(text) // cannot fail: the path came from a parsed URL
		start := beforeHash(decoded)
		for _, reading := range []string{decoded, strings.TrimSuffix(decoded, path.Ext(decoded)), start, strings.TrimSuffix(start, path.Ext(start))} {
			if !slices.Contains(readings, reading) {
				readings = append(readings, reading)
			}
		}
	}
	return readings
}

func beforeHash(decoded string) string {
	start, _, _ := strings.Cut(decoded, "#")
	return strings.TrimRightFunc(start, unicode.IsSpace)
}

// checkExcluded applies the filter's paths to an address that the document lacks.
func (f *fetcher) checkExcluded(address *url.URL) error {
	for _, reading := range readingsOf(strings.TrimSuffix(address.EscapedPath(), "/")) {
		relative := strings.Trim(strings.TrimPrefix(strings.ToLower(reading), strings.ToLower(f.basePath)+"/"), "/")
		if slices.ContainsFunc(f.excluded, func(pattern *regexp.Regexp) bool { return pattern.MatchString(relative) }) {
			return errors.New("it leads to a path that the source's configuration excludes")
		}
	}
	return nil
}

// namesChange reports whether a path's last segment names an action, as /logout does. File names do not count.
func namesChange(address *url.URL) bool {
	name := path.Base(beforeHash(address.Path))
	if extension := strings.ToLower(path.Ext(name)); slices.Contains([]string{".php", ".aspx", ".jsp", ".do", ".action", ".cgi"}, extension) {
		name = name[:len(name)-len(extension)]
	}
	return !strings.Contains(name, ".") && effect.OfName(name) != protocol.Read
}
