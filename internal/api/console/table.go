package console

import (
	"cmp"
	"encoding/json"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

// Past maxColumns, nested arguments share a cell.
const maxColumns = 10

// A Table has the planned calls of one tool. Each argument is in Common, or else has a column.
type Table struct {
	Tool, Destination string
	Policy            string // empty if it differs between rows
	Common            Value
	Columns           []Column
	Rows              []PlanRow
	Totals            []Total
}

// A Column is an argument, at any depth.
type Column struct {
	Name    string
	Numeric bool

	pointer string
}

// A PlanRow is one call.
type PlanRow struct {
	*protocol.PlannedCall
	Cells   []Value // with no Kind where the call lacks the argument
	Policy  string  // if the table has none
	Repeats Value
	// Units are the row's amounts for the table's Totals, scaled to whole numbers so that a browser can sum them exactly.
	Units []string

	arguments map[string]argument // by pointer
}

// A Total sums an argument over the calls that are not blocked.
type Total struct {
	Name, Sum string
	Decimals  int
}

type argument struct {
	json      string
	reference bool // it is, or holds, an earlier call's result
}

func (a argument) value(name string) Value {
	if a.json == "" {
		return Value{Name: name}
	}
	value := layOut(json.RawMessage(a.json), 1)
	value.Name, value.Reference = name, a.reference
	return value
}

func (t *Table) layOut() {
	var all []Column
	for depth := maxRowDepth; depth == maxRowDepth || len(t.Columns) > maxColumns; depth-- {
		all = t.split(depth)
		t.Columns = slices.DeleteFunc(slices.Clone(all), t.isCommon)
	}
	common := slices.DeleteFunc(slices.Clone(all), func(c Column) bool { return !t.isCommon(c) })
	t.shortFirst(t.Columns)
	t.shortFirst(common)
	for _, c := range common {
		t.Common.Kind, t.Common.Members = "group", append(t.Common.Members, t.Rows[0].arguments[c.pointer].value(c.Name))
	}
	t.Policy = policyOf(t.Rows[0].PlannedCall)
	if slices.ContainsFunc(t.Rows, func(row PlanRow) bool { return policyOf(row.PlannedCall) != t.Policy }) {
		t.Policy = ""
	}
	for i := range t.Rows {
		row := &t.Rows[i]
		for _, c := range t.Columns {
			row.Cells = append(row.Cells, row.arguments[c.pointer].value(c.Name))
		}
		if t.Policy == "" {
			row.Policy = policyOf(row.PlannedCall)
		}
		row.Repeats = argument{json: string(row.Earlier)}.value("")
	}
	for _, c := range all {
		if c.Numeric && len(t.Rows) > 1 && !identifier.MatchString(c.Name) {
			t.addTotal(c)
		}
	}
}

// identifier matches the names of numbers whose sum means nothing.
var identifier = regexp.MustCompile(`(^|[._-])(?i:id|number|index|year|version)$|[a-z](Id|ID|Number|Index)$`)

func policyOf(call *protocol.PlannedCall) string {
	text := map[protocol.Decision]string{protocol.DecisionAllow: "Runs unasked", protocol.DecisionAsk: "Asks", protocol.DecisionBlock: "Blocked"}[call.Decision]
	if call.AsksAgain && call.CallbackID == "" {
		text = "Will ask by itself"
	}
	return strings.TrimSuffix(text+": "+call.Reason, ": ")
}

// split takes each row's arguments apart, to a depth, and returns a column for each part.
func (t *Table) split(depth int) (columns []Column) {
	position := map[string]int{}
	for i := range t.Rows {
		row := &t.Rows[i]
		row.arguments = map[string]argument{}
		eachArgument(gjson.ParseBytes(row.Arguments), Column{}, depth, func(c Column, value string) {
			if _, known := position[c.pointer]; !known {
				position[c.pointer], columns = len(columns), append(columns, Column{cmp.Or(c.Name, "arguments"), true, c.pointer})
			}
			column := &columns[position[c.pointer]]
			column.Numeric = column.Numeric && codec.Decimal([]byte(value)) != nil
			row.arguments[c.pointer] = argument{value, slices.ContainsFunc(row.References, func(to string) bool { return strings.HasPrefix(to+"/", c.pointer+"/") })}
		})
	}
	return columns
}

var (
	pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")
	plainName      = regexp.MustCompile(`^[\pL\pN_$-]+$`)
)

// eachArgument visits the leaves of value, down to depth. An object that is empty or has a repeated key counts as a leaf.
func eachArgument(value gjson.Result, at Column, depth int, visit func(Column, string)) {
	if depth == 0 || !value.IsObject() || !hasDistinctKeys(value) {
		if at.pointer != "" || value.Raw != "{}" {
			visit(at, value.Raw)
		}
		return
	}
	for key, member := range value.ForEach {
		name := key.Str
		if !plainName.MatchString(name) { // quote it, so that the key "a.b" differs from b inside a
			name = key.Raw
		}
		eachArgument(member, Column{Name: strings.TrimPrefix(at.Name+"."+name, "."), pointer: at.pointer + "/" + pointerEscapes.Replace(key.Str)}, depth-1, visit)
	}
}

func hasDistinctKeys(object gjson.Result) bool {
	keys := map[string]bool{}
	for key := range object.ForEach {
		if keys[key.Str] {
			return false
		}
		keys[key.Str] = true
	}
	return len(keys) > 0
}

func (t *Table) isCommon(c Column) bool {
	return len(t.Rows) > 1 && !slices.ContainsFunc(t.Rows, func(row PlanRow) bool { return row.arguments[c.pointer] != t.Rows[0].arguments[c.pointer] })
}

func (t *Table) shortFirst(columns []Column) {
	long := map[Column]int{}
	for _, c := range columns {
		if slices.ContainsFunc(t.Rows, func(row PlanRow) bool { return len(row.arguments[c.pointer].json) > foldedStart }) {
			long[c] = 1
		}
	}
	slices.SortStableFunc(columns, func(a, b Column) int { return long[a] - long[b] })
}

func (t *Table) addTotal(c Column) {
	total, sum, amounts := Total{Name: c.Name}, new(big.Rat), make([]*big.Rat, len(t.Rows))
	for i, row := range t.Rows {
		if amounts[i] = codec.Decimal([]byte(row.arguments[c.pointer].json)); amounts[i] == nil || row.Decision == protocol.DecisionBlock {
			amounts[i] = new(big.Rat)
		}
		decimals, _ := amounts[i].FloatPrec() // always exact for a decimal number
		total.Decimals = max(total.Decimals, decimals)
		sum.Add(sum, amounts[i])
	}
	for i, amount := range amounts {
		t.Rows[i].Units = append(t.Rows[i].Units, strings.Replace(amount.FloatString(total.Decimals), ".", "", 1))
	}
	total.Sum = sum.FloatString(total.Decimals)
	t.Totals = append(t.Totals, total)
}
