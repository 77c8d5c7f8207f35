package callbacks

import (
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

// IsGate reports whether callback is policy's question, and not a script's or a tool's own.
func IsGate(callback protocol.Callback) bool {
	return callback.Type == protocol.CallbackApproval && gjson.GetBytes(callback.Payload, "gate").IsObject()
}

func covers(call protocol.PlannedCall) bool {
	return call.Decision == protocol.DecisionAsk && !call.AsksAgain
}

// Covered counts the calls that approving a plan allows.
func Covered(plan *protocol.Plan) (calls int) {
	for _, call := range plan.Calls {
		if covers(call) {
			calls++
		}
	}
	return calls
}

// RowsAsking returns, by callback, the rows whose open gates an answer to plan settles.
func RowsAsking(plan *protocol.Plan) map[string]int {
	rows := map[string]int{}
	for _, call := range plan.Calls {
		if covers(call) && call.CallbackID != "" {
			rows[call.CallbackID] = call.N
		}
	}
	return rows
}

// Offered reports whether a person is asked about plan, which may be nil, in place of single calls.
// That takes several calls, one of which is among the open callbacks.
func Offered(plan *protocol.Plan, open []protocol.Callback) bool {
	return plan != nil && Covered(plan) > 1 && len(Unplanned(plan, open)) < len(open)
}

// Unplanned returns the callbacks that an answer to plan leaves open.
func Unplanned(plan *protocol.Plan, open []protocol.Callback) []protocol.Callback {
	rows := RowsAsking(plan)
	return slices.DeleteFunc(slices.Clone(open), func(callback protocol.Callback) bool { return rows[callback.ID] > 0 })
}

// AllRows returns the numbers of all of a plan's rows, as needed to deny the whole plan.
func AllRows(plan *protocol.Plan) (rows []int) {
	for _, call := range plan.Calls {
		rows = append(rows, call.N)
	}
	return rows
}

var spacedDash = regexp.MustCompile(`\s*[-–]\s*`)

// ReadRows reads a list of a plan's rows that a person typed, such as "2, 5-7".
func ReadRows(typed string, plan *protocol.Plan) ([]int, error) {
	all, chosen := AllRows(plan), map[int]bool{} // a key limited to some sources sees gaps in the numbers
	for _, item := range Items(spacedDash.ReplaceAllString(typed, "-")) {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, last := placeOf(from, all), placeOf(to, all)
		if first < 0 || last < first {
			return nil, fmt.Errorf("%.40q is not among the calls, which are %s", item, ListRows(all))
		}
		for _, n := range all[first : last+1] {
			chosen[n] = true
		}
	}
	return slices.DeleteFunc(all, func(n int) bool { return !chosen[n] }), nil
}

func placeOf(typed string, rows []int) int {
	n, _ := strconv.Atoi(typed) // a non-number gives 0, which is no row
	return slices.Index(rows, n)
}

// ListRows writes ascending rows as [ReadRows] reads them.
func ListRows(rows []int) string {
	var items []string
	for len(rows) > 0 {
		run, item := 1, strconv.Itoa(rows[0])
		for run < len(rows) && rows[run] == rows[0]+run {
			run++
		}
		if run > 1 {
			item += "-" + strconv.Itoa(rows[run-1])
		}
		items, rows = append(items, item), rows[run:]
	}
	return strings.Join(items, ", ")
}

// A Total is the exact sum of an argument over a plan's calls of one tool.
type Total struct{ Tool, Argument, Sum string }

// quantity matches the names of the arguments that are worth adding up. Other numbers are mostly ids.
var quantity = regexp.MustCompile(`(?i)amount|total|price|cost|fee$|cents$|quantity|^qty$|^sum$|^count$`)

// Totals adds up the arguments that are named like quantities, for each tool with several calls that
// are not blocked. It leaves out an argument that any of those calls has as something other than a number.
func Totals(plan *protocol.Plan) (totals []Total) {
	sums, calls := map[Total]*big.Rat{}, map[string]int{}
	for _, call := range plan.Calls {
		if call.Decision == protocol.DecisionBlock {
			continue
		}
		calls[call.Tool]++
		for name, value := range gjson.ParseBytes(call.Arguments).ForEach {
			key := Total{Tool: call.Tool, Argument: name.Str}
			if _, seen := sums[key]; !seen && quantity.MatchString(name.Str) {
				sums[key], totals = new(big.Rat), append(totals, key)
			}
			if sum := sums[key]; sum == nil {
				continue
			} else if amount := codec.Decimal([]byte(value.Raw)); amount != nil {
				sum.Add(sum, amount)
			} else {
				sums[key] = nil
			}
		}
	}
	totals = slices.DeleteFunc(totals, func(key Total) bool { return sums[key] == nil || calls[key.Tool] < 2 })
	for i, key := range totals {
		digits, _ := sums[key].FloatPrec()
		totals[i].Sum = sums[key].FloatString(digits)
	}
	return totals
}
