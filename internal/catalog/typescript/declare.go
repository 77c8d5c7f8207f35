// Package typescript declares tools in TypeScript, from their JSON Schemas.
//
// The text passes tsc --strict whatever the schemas hold: what cannot be read is unknown, and
// names and descriptions stay text. It is meant for a model's context, so each tool has a
// budget, past which comments and then the most distant types are left out.
package typescript

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/protocol"
)

// A Source is a set of tools that share definitions. Names are those that a script writes.
type Source struct {
	Name         string
	Instructions string
	Tools        []Tool
	Definitions  map[string]json.RawMessage
	// Types names definitions to declare whether the tools reach them or not. They must exist.
	Types []string
	// Open says that it may have more tools than it lists.
	Open bool
}

// TypeMark sets the name of a definition apart from that of a tool, as in "shop.#Order".
const TypeMark = "#"

// A Tool is a method to declare.
type Tool struct {
	Name, Description string
	Operation         protocol.OperationType
	Input, Output     json.RawMessage // either may be nil
	// Observed says that Output was learned from results.
	Observed bool
}

// The bytes that a tool may spend, on its own types and on those that they reach.
const (
	inputBudget        = 7000
	outputBudget       = 3500
	descriptionBudget  = 2000
	instructionsBudget = 8000 // for each source
)

// Our own types start with $, which those of a source never do.
const (
	omitted     = "$Omitted"
	omittedType = "/** Left out for brevity. Describe the name in its brackets to see it. */\ntype $Omitted<Name = never> = any;\n"
	fullType    = `/** Add "$full": true to these tools' arguments to get the whole reply: {status, headers, body} from OpenAPI, {content, structuredContent} from MCP, {data, errors} from GraphQL. */
type $WithFull<T> = { [K in keyof T]: T[K] extends (args: infer A) => Promise<infer R> ? ((args: A & { $full: true }) => Promise<$Reply<R>>) & T[K] : never };
type $Reply<R> = { status: number; headers: { [name: string]: string }; body: R; content: any[]; structuredContent?: R; data: any; errors?: any[] };
`
	selectType = `/** With "$select", a result has the fields selected, and not the declared ones. */
type $WithSelect<T> = { [K in keyof T]: T[K] extends (args: infer A) => unknown ? ("$select" extends keyof NonNullable<A> ? (args: A & { $select: string }) => Promise<any> : unknown) & T[K] : never };
`
)

const anyTool = "{ /** It does not list all its tools. */ [name: string]: (args?: object) => Promise<any> }"

// Declare returns the declaration of api, followed by the named types that it reaches.
func Declare(sources []Source) string {
	f := &file{taken: map[string]int{}}
	var members []string
	for _, source := range sources {
		members = append(members, comment(prose(source.Instructions, instructionsBudget))+key(source.Name)+": "+f.source(source)+";")
	}
	var text strings.Builder
	text.WriteString("declare const api: " + block(members) + ";\n")
	for ; len(f.reached) > 0; f.reached = f.reached[1:] { // declaring a type may add more to f.reached
		d := f.reached[0]
		f.declare(d, 0)
		text.WriteString("type " + d.name + " = " + d.text + ";\n")
	}
	if f.omits {
		text.WriteString(omittedType)
	}
	if f.hasFull {
		text.WriteString(fullType)
	}
	if f.hasSelect {
		text.WriteString(selectType)
	}
	return text.String()
}

// A file is the declarations being written.
type file struct {
	reached []*definition  // named, and yet to be written out
	taken   map[string]int // the type names in use, each with the last numeric suffix given to it

	omits, hasFull, hasSelect bool
}

func (f *file) source(source Source) string {
	shared := newLibrary(source)
	inputs, outputs := make([]*definition, len(source.Tools)), make([]*definition, len(source.Tools))
	for i, tool := range source.Tools {
		inputs[i], outputs[i] = shared.root(tool.Name+" input", tool.Input), shared.root(tool.Name+" output", tool.Output)
		inputs[i].isInput = true
		plan(inputs[i], inputBudget)
		plan(outputs[i], outputBudget)
	}
	for _, name := range source.Types {
		plan(shared.named(name), inputBudget)
		f.refer(shared.named(name), position{}, 0)
	}
	var plain, full []string
	selects := false
	for i, tool := range source.Tools {
		method := f.method(tool, inputs[i], outputs[i])
		properties := inputs[i].schema.Get("properties")
		selects = selects || child(properties, protocol.Selection).Exists()
		if child(properties, protocol.FullResponse).Exists() {
			full = append(full, method)
		} else {
			plain = append(plain, method)
		}
	}
	var groups []string
	if len(full) > 0 {
		groups, f.hasFull = append(groups, "$WithFull<"+block(full)+">"), true
	}
	if len(plain) > 0 || len(full) == 0 {
		groups = append(groups, block(plain))
	}
	if source.Open {
		groups = append(groups, anyTool)
	}
	tools := strings.Join(groups, " & ")
	if selects {
		tools, f.hasSelect = "$WithSelect<"+tools+">", true
	}
	return tools
}

// tags returns the JSDoc tags for a tool: whether it writes, and whether its result type was inferred.
func (tool Tool) tags() (notes []string) {
	if tool.Operation != protocol.Read {
		notes = append(notes, "@"+string(tool.Operation))
	}
	if tool.Observed {
		notes = append(notes, "@returns a shape observed in earlier results, which may be incomplete")
	}
	return notes
}

func (f *file) method(tool Tool, input, output *definition) string {
	notes := append([]string{prose(tool.Description, descriptionBudget)}, tool.tags()...)
	f.declare(input, 0)
	f.declare(output, 0)
	parameter, arguments := "args?: ", input.text
	if input.hasRequired(input.schema, map[*definition]bool{}) {
		parameter = "args: "
	}
	if arguments == unknown.text {
		arguments = anyObject.text
	}
	return comment(notes...) + key(tool.Name) + "(" + parameter + arguments + "): Promise<" + output.text + ">;"
}

// declare writes the text of d, unless that is done or under way.
func (f *file) declare(d *definition, nesting int) {
	if d.text != "" || d.declaring {
		return
	}
	d.declaring = true
	w := writer{definition: d, detail: details[d.level], refer: f.refer, nesting: nesting}
	d.text = w.typeOf(d.schema, position{bare: true}).text
	d.declaring = false
	f.omits = f.omits || w.omits
}

// refer returns the type that stands for d. TypeScript refuses a type that contains itself
// with no object or array in between, so a bare reference is followed at once to detect that.
func (f *file) refer(d *definition, at position, nesting int) expression {
	switch {
	case d.level == unplanned:
		f.omits = true
		if d.sharedAs == "" {
			return atom(omitted)
		}
		return atom(omitted + "<" + quote(d.library.Name+"."+TypeMark+d.sharedAs) + ">")
	case at.bare && d.declaring:
		return unknown
	case d.name == "":
		d.name = f.freeName(d)
		f.reached = append(f.reached, d)
	}
	if at.bare {
		f.declare(d, nesting)
	}
	return atom(d.name)
}

// hasRequired reports whether a schema has a required field.
func (d *definition) hasRequired(schema gjson.Result, seen map[*definition]bool) bool {
	if !d.library.mayRead(schema) {
		return false
	}
	k := keywordsOf(schema)
	if len(listOrOne(k["required"])) > 0 {
		return true
	}
	if target := d.resolve(k["$ref"].Str); target != nil && !seen[target] {
		if seen[target] = true; target.hasRequired(target.schema, seen) {
			return true
		}
	}
	demands := func(part gjson.Result) bool { return d.hasRequired(part, seen) }
	allDemand := func(parts []gjson.Result) bool {
		return len(parts) > 0 && len(slices.DeleteFunc(parts, demands)) == 0
	}
	return slices.ContainsFunc(listOrOne(k["allOf"]), demands) || allDemand(listOrOne(k["anyOf"])) || allDemand(listOrOne(k["oneOf"]))
}

// Reaches reports whether the types of any of the tools lead to the definition called name.
func (s Source) Reaches(name string) bool {
	shared := newLibrary(s)
	var queue []*definition
	for _, tool := range s.Tools {
		queue = append(queue, shared.root("", tool.Input), shared.root("", tool.Output))
	}
	seen, wanted := map[*definition]bool{}, shared.named(name)
	for ; wanted != nil && !seen[wanted] && len(queue) > 0; queue = queue[1:] {
		for _, onward := range queue[0].draft(0).reaches {
			if !seen[onward.to] {
				seen[onward.to], queue = true, append(queue, onward.to)
			}
		}
	}
	return seen[wanted]
}

// SaysNothing reports whether a schema leaves the shape of a value open.
func SaysNothing(schema json.RawMessage) bool {
	text := newLibrary(Source{}).root("", schema).draft(len(details) - 1).text
	return text == unknown.text || text == anyObject.text || text == unknown.array().text
}
