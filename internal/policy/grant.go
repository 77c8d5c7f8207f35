package policy

import (
	"encoding/json"
	"math/big"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

// An Allowance is what is left of a [protocol.Grant].
type Allowance struct {
	calls      int
	fixed      map[string]json.RawMessage
	max, total map[string]*big.Rat
}

// NewAllowance returns the whole of a grant.
func NewAllowance(grant protocol.Grant) *Allowance {
	return &Allowance{grant.Calls, grant.Arguments, decimals(grant.Max), decimals(grant.Total)}
}

func decimals(bounds map[string]json.RawMessage) map[string]*big.Rat {
	numbers := make(map[string]*big.Rat, len(bounds))
	for name, bound := range bounds {
		numbers[name] = codec.Decimal(bound)
	}
	return numbers
}

// Covers reports whether there is enough left for a call, however its upstream reads keys.
func (a *Allowance) Covers(arguments json.RawMessage) bool {
	if a.calls < 1 {
		return false
	}
	args := unambiguous(arguments)
	for name, value := range a.fixed {
		if codec.Sorted(value) != codec.Sorted(args[name]) {
			return false
		}
	}
	return args != nil && within(a.max, args) && within(a.total, args)
}

// Spend deducts a call that a covers.
func (a *Allowance) Spend(arguments json.RawMessage) {
	if a.calls--; len(a.total) == 0 {
		return
	}
	args := unambiguous(arguments)
	for name, left := range a.total {
		if amount := codec.Decimal(args[name]); amount != nil && left != nil {
			left.Sub(left, amount)
		}
	}
}

// within reports whether each bounded argument is a number from 0 to its bound. A negative amount would refill a total.
func within(bounds map[string]*big.Rat, args map[string]json.RawMessage) bool {
	for name, bound := range bounds {
		if amount := codec.Decimal(args[name]); amount == nil || bound == nil || amount.Sign() < 0 || amount.Cmp(bound) > 0 {
			return false
		}
	}
	return true
}

// unambiguous returns the arguments, without those whose keys an upstream may confuse with each other. It returns nil if
// they are not an object.
func unambiguous(arguments json.RawMessage) (args map[string]json.RawMessage) {
	if codec.Unmarshal(arguments, &args) != nil {
		return nil
	}
	first := make(map[string]string, len(args))
	for key := range args {
		folded := foldKey(key)
		if twin, repeated := first[folded]; repeated {
			delete(args, twin)
			delete(args, key)
		}
		first[folded] = key
	}
	return args
}
