package compile

import (
	"regexp"
	"strings"
	"sync"

	"github.com/dop251/goja"
	"github.com/dop251/goja/ast"
	"github.com/evanw/esbuild/pkg/api"

	"github.com/fermata/fermata/protocol"
)

const (
	// defaultExport is the variable that replaces "export default". It has the same length, so positions do not move.
	defaultExport = "$default"
	maxExports    = 200
)

// mayHaveTypeArguments reports whether text could hold TypeScript such as f<T>(x), which
// JavaScript would read as two comparisons. A false alarm only costs a pass of esbuild.
func mayHaveTypeArguments(text string) bool {
	_, rest, found := strings.Cut(text, "<")
	for found {
		var before string
		if before, rest, found = strings.Cut(rest, ">"); found && !strings.HasSuffix(before, "=") {
			if next := strings.TrimLeft(rest, " \t"); next != "" && strings.IndexByte("(`/\r\n", next[0]) >= 0 {
				return true
			}
		}
	}
	return false
}

// hasOptionalCall reports whether body has a call in an optional chain, whose short circuit corrupts goja's stack.
func hasOptionalCall(body ast.Node) bool {
	return contains(body, func(n ast.Node) bool {
		chain, ok := n.(*ast.OptionalChain)
		return ok && contains(chain.Expression, is[*ast.CallExpression])
	})
}

// LowerEvaluated is the global function [EvalHook]. It rewrites optional chains in code passed to eval or Function.
func LowerEvaluated(vm *goja.Runtime) func(goja.FunctionCall) goja.Value {
	return func(call goja.FunctionCall) goja.Value {
		code := call.Argument(0)
		if !goja.IsString(code) || !strings.Contains(code.String(), "?.") {
			return code
		}
		result := api.Transform(code.String(), api.TransformOptions{LogLevel: api.LogLevelSilent, Supported: map[string]bool{"optional-chain": false}})
		if len(result.Errors) > 0 { // goja will report the syntax error
			return code
		}
		return vm.ToValue(string(result.Code))
	}
}

func transform(text string) api.TransformResult {
	return api.Transform(prefix+text+suffix, api.TransformOptions{
		Loader: api.LoaderTS, Target: api.ESNext, LogLevel: api.LogLevelSilent,
		Sourcemap: api.SourceMapExternal, SourcesContent: api.SourcesContentExclude,
		Supported: map[string]bool{
			"optional-chain": false, "async-generator": false, "using": false,
			"decorators": false, "dynamic-import": false, "import-meta": false,
		},
	})
}

// lower has esbuild turn text into JavaScript that goja runs correctly.
// It edits the text only where the parser stopped.
func (p *Program) lower(text string) *protocol.Error {
	p.plan.Entry = ""
	result := transform(text)
	for exports := 0; len(result.Errors) > 0; exports++ {
		offset := offsetOf(result.Errors[0], text)
		edited, entry := dropExport(text, offset)
		if edited == text || exports == maxExports {
			// An unnamed function or an object literal parses only as an expression.
			problem := result.Errors[0]
			if result = transform(asExpression(text)); len(result.Errors) > 0 {
				return p.rejected(problem.Text, offset)
			}
			p.plan.Shift = len("(")
			break
		}
		if entry != "" {
			p.plan.Entry = entry
		}
		text, result = edited, transform(edited)
	}
	p.plan.Code, p.plan.Map = string(result.Code), string(result.Map)
	return nil
}

func asExpression(text string) string { return "(" + strings.TrimRight(text, "; \t\r\n") + "\n)" }

// offsetOf returns where in text esbuild stopped.
func offsetOf(problem api.Message, text string) int {
	at := problem.Location
	if at == nil {
		return 0
	}
	lines := splitLines(prefix + text)
	if at.Line > len(lines) {
		return len(strings.TrimRight(text, " \t\r\n"))
	}
	offset := at.Column - len(prefix)
	for _, line := range lines[:at.Line-1] {
		offset += len(line)
	}
	return min(max(offset, 0), len(text))
}

var exportClause = sync.OnceValue(func() *regexp.Regexp {
	const name = `([\pL_$][\pL\pN_$]*)`
	return regexp.MustCompile(`^export\b(?:` +
		`(\s+default\b)(?:\s+(?:async\s+)?function\b[\s*]*` + name + `)?|` +
		`(\s*(?:type\s*)?\{(?:[^}]*?` + name + `\s+as\s+default\b)?[^}]*\}))?`)
})

// dropExport removes the export at offset, if there is one, and names any default export.
func dropExport(text string, offset int) (edited, entry string) {
	match := exportClause().FindStringSubmatch(text[offset:])
	if match == nil {
		return text, ""
	}
	keyword, function, list, listed := match[1], match[2], match[3], match[4]
	edited = blank(text, offset, offset+len("export")+len(keyword)+len(list))
	if keyword == "" || function != "" {
		return edited, function + listed
	}
	const declaration = "var " + defaultExport + " ="
	return edited[:offset] + declaration + edited[offset+len(declaration):], defaultExport
}

// ModuleHint is for a script that tries to load a module.
const ModuleHint = "Scripts have no modules, files or network. Tools are at api.<source>.<tool>(args), " +
	"and URL, Buffer, crypto, Intl and the standard built-ins are globals."

var importStatement = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:^|[;\n])\s*import\b(?:\s+type)?\s*$`)
})

// rejected reports a syntax error at an offset of the source.
func (p *Program) rejected(message string, offset int) *protocol.Error {
	before, after := p.source[:offset], p.source[offset:]
	failure := syntaxError(message, syntaxHint(message, before, after))
	if strings.HasPrefix(after, "import ") || importStatement().MatchString(before) {
		failure = syntaxError("a script cannot import anything", ModuleHint)
	} else if strings.TrimSpace(after) == "" || strings.HasPrefix(message, `Expected ")"`) && strings.HasPrefix(after, "}") {
		failure.Message = "unexpected end of the script: a bracket, a quote or a comment is not closed, or is closed twice"
	}
	lines := splitLines(before)
	p.Point(failure, Position{Line: len(lines), Column: width(lines[len(lines)-1]) + 1})
	return failure
}

// syntaxHint recognises common mistakes from the text on each side of where the parser stopped.
func syntaxHint(message, before, after string) string {
	switch {
	case strings.HasPrefix(message, `"await" can only be used`):
		return "Mark the function async. To map with it, use: await Promise.all(items.map(async item => ...))"
	case strings.HasSuffix(message, "has already been declared"):
		return "Rename one of the two."
	case strings.HasSuffix(before, `\`) && strings.HasPrefix(after, "n"):
		return `The script is escaped twice. Send real line breaks, not the two characters \n.`
	case strings.HasSuffix(before, "namespace "):
		return "TypeScript namespaces are not supported. Use an object, and leave out the declarations of api."
	case strings.Contains(before+after, "\n```"):
		return "Send only the JavaScript or TypeScript, with no prose around it. Inside a template literal, escape each backtick."
	}
	return ""
}
