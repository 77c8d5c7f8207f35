// Package compile turns whatever a model wrote into a program for goja.
//
// It accepts JavaScript and TypeScript in the shapes that docs/language.md lists, runs
// none of it, and keeps every position true to the text as submitted. Hostile text can
// hang a parser or exhaust its memory, so only a worker may call it.
package compile

import (
	"cmp"
	"errors"
	"strings"

	"github.com/dop251/goja"
	"github.com/dop251/goja/ast"
	"github.com/dop251/goja/file"
	"github.com/dop251/goja/parser"
	"github.com/go-sourcemap/sourcemap"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox/internal/wire"
)

const (
	fileName = "script"
	// The wrapper allows top-level await and return, and lets a script shadow any global.
	// It adds no line before the script.
	prefix = "(async()=>{"
	suffix = "\n})()"

	planFormat = 1
)

// A plan records how a source was compiled, so that a replay compiles it the same way.
type plan struct {
	Format int    `json:"format"`
	Code   string `json:"code,omitempty"`  // wrapped JavaScript, unless that is just the source
	Map    string `json:"map,omitempty"`   // from Code to the wrapped source, if esbuild made Code
	Entry  string `json:"entry,omitempty"` // the variable to call or return, if not the last expression
	Shift  int    `json:"shift,omitzero"`  // columns that a repair added before the first line

	// Sandbox is the version that the script began under. Version 1 left it out.
	Sandbox int `json:"sandbox,omitzero"`
	// SortKeys lets sorts use [KeysHook]. It is stored because version 1 used the hook even where a getter could observe it.
	SortKeys bool `json:"sortKeys,omitzero"`
}

// A Program evaluates to a promise of the script's result.
type Program struct {
	Code              *goja.Program
	NeedsThrowHook    bool // see [ThrowHook]
	NeedsKeysHook     bool // see [KeysHook]
	NeedsPowerHook    bool // see [PowerHook]
	NeedsEvalHook     bool // see [EvalHook]
	HasPatchedPattern bool // see [builtins.PatchPattern]
	// PlainCalls is empty after [Load], since the script has already begun and its names were checked then.
	PlainCalls []PlainCall

	file       *file.File
	source     string
	plan       plan
	lines      []string            // of source, once needed
	sourceMap  *sourcemap.Consumer // of plan.Map, once needed
	onlyCalled map[string]bool     // once needed
}

// Source compiles a script.
func Source(source string) (*Program, *protocol.Error) {
	p := &Program{source: source, plan: plan{Format: planFormat, Sandbox: wire.SandboxVersion}}
	text, failure := extract(source)
	if failure != nil {
		return nil, failure
	}
	if text != source {
		p.plan.Code = prefix + text + suffix
	}
	if !mayHaveTypeArguments(text) && p.build(true) == nil {
		return p, nil
	}
	if failure := p.lower(text); failure != nil {
		return nil, failure
	}
	return p.orFailure(p.build(true))
}

// Load rebuilds a program from its source and what [Program.Save] returned.
func Load(source string, saved []byte) (*Program, *protocol.Error) {
	p := &Program{source: source}
	if err := codec.Unmarshal(saved, &p.plan); err != nil || p.plan.Format != planFormat || p.plan.Sandbox > wire.SandboxVersion {
		return nil, protocol.Errorf(protocol.CodeReplayDiverged, "the stored script is in a format that this version cannot read").
			WithHint("Resume it with the version of Fermata that started it, or a newer one.")
	}
	return p.orFailure(p.build(false))
}

// Version1 reports whether the script began under that version of the sandbox.
func (p *Program) Version1() bool { return p.plan.Sandbox < 2 }

// Save returns what [Load] needs.
func (p *Program) Save() []byte { return codec.MustMarshal(&p.plan) }

var (
	errNeedsLowering = errors.New("goja would run an optional call wrongly")
	errUnbalanced    = errors.New(`unexpected "}"`)
)

// build compiles the plan. With decide, it first completes the plan from the syntax tree.
func (p *Program) build(decide bool) error {
	code := p.wrapped()
	tree, err := goja.Parse(fileName, code, parser.WithDisableSourceMaps)
	if err != nil {
		return err
	}
	body := unwrap(tree)
	if body == nil {
		return errUnbalanced
	}
	if decide {
		if p.plan.Map == "" && strings.Contains(code, "?.") && hasOptionalCall(body) {
			return errNeedsLowering
		}
		if p.plan.Entry, err = chooseEntry(body.List, p.plan.Entry); err != nil {
			return err
		}
		p.plan.SortKeys = maySort(code) && !mayHideCalls(body)
		if strings.Contains(p.source, "(") {
			p.file, p.PlainCalls = tree.File, plainCalls(tree, body)
		}
	}
	p.patch(tree, code)
	returnResult(body, p.plan.Entry)
	p.Code, err = goja.CompileAST(tree, false)
	return err
}

// unwrap returns the wrapper's body, or nil if a stray brace let the script out of it.
func unwrap(tree *ast.Program) *ast.BlockStatement {
	for i, statement := range tree.Body {
		switch statement.(type) {
		case *ast.VariableStatement, *ast.LexicalDeclaration:
			continue // esbuild puts its helpers first
		}
		last, ok := statement.(*ast.ExpressionStatement)
		if !ok || i < len(tree.Body)-1 {
			break
		}
		if call, ok := last.Expression.(*ast.CallExpression); ok {
			if wrapper, ok := call.Callee.(*ast.ArrowFunctionLiteral); ok {
				body, _ := wrapper.Body.(*ast.BlockStatement)
				return body
			}
		}
	}
	return nil
}

func (p *Program) orFailure(err error) (*Program, *protocol.Error) {
	if err == nil {
		return p, nil
	}
	if failure, ok := errors.AsType[*protocol.Error](err); ok {
		return nil, failure
	}
	syntax, ok := errors.AsType[*goja.CompilerSyntaxError](err)
	if !ok {
		return nil, syntaxError(err.Error(), "")
	}
	failure := syntaxError(syntax.Message, "")
	if syntax.File != nil {
		at := syntax.File.Position(syntax.Offset)
		p.Point(failure, p.original(at.Line, at.Column))
	}
	return nil, failure
}

func syntaxError(message, hint string) *protocol.Error {
	return &protocol.Error{
		Code: protocol.CodeSyntaxError, Name: "SyntaxError", Message: message,
		Hint: cmp.Or(hint, "A script must be JavaScript or TypeScript, such as: return Object.keys(api)"),
	}
}
