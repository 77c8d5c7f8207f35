package openapi

import (
	"regexp"
	"slices"
	"strings"
)

// A template is a path as a document writes it, in any vendor's spelling.
type template struct {
	texts     []string // the text around the variables; one longer than variables
	variables []variable
	query     string            // the query's pairs that have no variable
	queried   map[string]string // query names by variable: ?q={text} gives text: q
	dialect   bool              // the path uses syntax beyond OpenAPI's {name}
}

// A variable is a place in a path that an argument fills.
type variable struct {
	name   string
	spans  bool   // its value may be several segments
	rooted bool   // the value may start with a slash, as Azure's ids do
	glob   string // the pattern that the value must match, as in {name=shelves/*}
}

func parseTemplate(path string, parameters []*node) template {
	declared := map[string]*node{}
	for _, p := range parameters {
		if placeOf(p) == inPath {
			declared[p.str("name")] = p
		}
	}
	rest := withBraces(path, declared)
	t := template{texts: []string{""}, dialect: rest != path}
	for {
		i := strings.IndexAny(rest, "{?#") // some documents tell operations apart by a fragment
		if i < 0 {
			i = len(rest)
		}
		t.texts[len(t.texts)-1] += rest[:i]
		if rest = rest[i:]; !strings.HasPrefix(rest, "{") {
			query, _, _ := strings.Cut(rest, "#")
			t.setQuery(strings.TrimPrefix(query, "?"))
			return t
		}
		var expression string
		expression, rest = cutExpression(rest)
		t.add(expression, declared)
	}
}

var afterVersion = regexp.MustCompile(`^(/v\d\w*/\{)(\w)`)

// restorePlus mends /v1/{name} in a document that was converted from Google's own format, which has /v1/{+name}.
func (d *document) restorePlus(path string) string {
	if slices.ContainsFunc(d.root.get("info").get("x-origin").list(), func(origin *node) bool { return origin.str("format") == "google" }) {
		return afterVersion.ReplaceAllString(path, "$1+$2")
	}
	return path
}

// frameworkVariable matches Express's /:id, Gin's /*path and Flask's <path:name>.
var frameworkVariable = regexp.MustCompile(`/([:*])(\w+)|<(?:(\w+):)?(\w+)>`)

// withBraces rewrites each [frameworkVariable] as {name}, but only if it is a declared parameter: it could be plain text.
func withBraces(path string, declared map[string]*node) string {
	return frameworkVariable.ReplaceAllStringFunc(path, func(found string) string {
		match := frameworkVariable.FindStringSubmatch(found)
		name, kind := match[2]+match[4], match[1]+match[3]
		if declared[name] == nil || strings.Contains(path, "{"+name+"}") {
			return found
		}
		if kind == "*" || kind == "path" {
			name = "+" + name
		}
		if found[0] == '/' {
			return "/{" + name + "}"
		}
		return "{" + name + "}"
	})
}

// cutExpression cuts after the brace that closes the first, since a pattern may hold others: {year:\d{4}}.
func cutExpression(text string) (expression, rest string) {
	depth := 0
	for i, c := range text {
		switch c {
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				return text[1:i], text[i+1:]
			}
		}
	}
	return text[1:], ""
}

var (
	// expressionParts are an operator, a name and what follows it.
	expressionParts = regexp.MustCompile(`(?s)^(\*\*|[+*/.;]?)(.*?)(\.\.\.|[+*?]|\*\d+|\s*[:=].*)?$`)
	// spanningSuffix matches {key+}, {path*}, {path...}, {path:path}, {path:.*} and {name=shelves/*}.
	spanningSuffix = regexp.MustCompile(`^([+*]|\.\.\.|:\s*(path|\(?\.[*+]\??\)?)$|=.*(/|\*\*))`)
	// resourcePattern matches the start of the pattern that Google and grpc-gateway give a resource's name.
	resourcePattern = regexp.MustCompile(`^\^?\w+/\[\^/\]\+`)
)

// spanningFlags are the parameter keys that say that slashes in the value are not escaped.
var spanningFlags = []string{"allowReserved", "x-ms-skip-url-encoding", "x-multi-segment", "x-multiSegment"}

func (t *template) add(expression string, declared map[string]*node) {
	if expression == "" || expression[0] == '?' || expression[0] == '&' {
		return // {?page,size}, which are declared as parameters too
	}
	match := expressionParts.FindStringSubmatch(expression)
	operator, suffix, v := match[1], strings.TrimSpace(match[3]), variable{name: match[2]}
	if declared[expression] != nil || v.name == "" {
		v.name = expression
	}
	switch operator {
	case "/", ".":
		t.texts[len(t.texts)-1] += operator
	case ";":
		t.texts[len(t.texts)-1] += ";" + match[2] + "="
	}
	p := declared[v.name]
	v.spans = strings.ContainsAny(operator, "+*") || spanningSuffix.MatchString(suffix) || slices.ContainsFunc(spanningFlags, p.flag) ||
		resourcePattern.MatchString(p.str("pattern")+p.get("schema").str("pattern"))
	v.rooted = p.flag("x-ms-skip-url-encoding") && strings.HasSuffix(t.texts[len(t.texts)-1], "/")
	if glob, ok := strings.CutPrefix(suffix, "="); ok && v.spans {
		v.glob = glob
	}
	t.dialect = t.dialect || v.spans || operator != "" || v.name != expression
	t.texts, t.variables = append(t.texts, ""), append(t.variables, v)
}

func (t *template) setQuery(query string) {
	t.queried = map[string]string{}
	t.query = strings.Join(slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		if name, variable, ok := strings.Cut(pair, "={"); ok {
			t.queried[strings.TrimSuffix(variable, "}")] = name
		}
		return strings.Contains(pair, "}")
	}), "&")
}

// variable returns nil if the path has none of that name.
func (t *template) variable(name string) *variable {
	if i := slices.IndexFunc(t.variables, func(v variable) bool { return v.name == name }); i >= 0 {
		return &t.variables[i]
	}
	return nil
}

// pattern is a regular expression for the variable's values.
func (v variable) pattern() string {
	switch {
	case v.glob != "":
		return strings.NewReplacer(`\*\*`, `.+`, `\*`, `[^/]+`).Replace(regexp.QuoteMeta(strings.ToValidUTF8(v.glob, "\uFFFD")))
	case v.spans:
		return ".+"
	default:
		return "[^/]+"
	}
}
