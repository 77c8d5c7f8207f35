package builtins

import (
	"math"
	"math/big"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/builtins/native"
)

// Power returns a function that does the work of the ** operator.
func Power(vm *goja.Runtime) native.Func {
	var standard native.Func
	return func(call goja.FunctionCall) goja.Value {
		if x, y := call.Argument(0), call.Argument(1); !mayBeBigInt(x) && !mayBeBigInt(y) {
			return vm.ToValue(power(x.ToFloat(), y.ToFloat()))
		}
		if standard == nil {
			operator, err := vm.RunString("(x, y) => x ** y")
			native.Check(err)
			standard = native.Body(operator)
		}
		return standard(call)
	}
}

func mayBeBigInt(value goja.Value) bool {
	_, isObject := value.(*goja.Object)
	return isObject || goja.IsBigInt(value)
}

func nearestPower(vm *goja.Runtime, _ native.Func) native.Func {
	return func(call goja.FunctionCall) goja.Value {
		return vm.ToValue(power(call.Argument(0).ToNumber().ToFloat(), call.Argument(1).ToNumber().ToFloat()))
	}
}

// power returns the number nearest to x^y. [math.Pow] loses digits as y grows, misses
// whole roots such as 27^(1/3), and depends on the processor.
func power(x, y float64) float64 {
	rough, base := math.Pow(x, y), math.Abs(x)
	ofIntegers := y > 0 && y == math.Trunc(y) && x == math.Trunc(x)
	switch {
	case base == 1 && math.IsNaN(y-y): // JavaScript's one departure from IEEE 754
		return math.NaN()
	case rough == 0 || math.IsNaN(rough-rough) || y == 0 || base == 1 || ofIntegers && math.Abs(rough) < 1<<53:
		return rough
	case ofIntegers: // computed exactly, as 10^23 lies halfway between two floats
		exact, _ := big.NewFloat(x).Int(nil)
		nearest, _ := exact.Exp(exact, big.NewInt(int64(y)), nil).Float64()
		return nearest
	}
	mantissa, exponent := logarithm(base).times(wide{hi: y}).exp()
	return math.Copysign(math.Ldexp(mantissa.hi, exponent), rough)
}

// A wide is the sum of two floats, and so has about 32 digits: a double-double.
type wide struct{ hi, lo float64 }

var ln2 = wide{math.Ln2, 2.3190468138462996e-17}

func exactSum(a, b float64) wide {
	sum := a + b
	ofB := sum - a
	return wide{sum, (a - (sum - ofB)) + (b - ofB)}
}

func (a wide) plus(b wide) wide {
	sum := exactSum(a.hi, b.hi)
	return exactSum(sum.hi, sum.lo+a.lo+b.lo)
}

func (a wide) times(b wide) wide {
	product := float64(a.hi * b.hi) // the conversion forbids fusing it with a later sum
	return exactSum(product, math.FMA(a.hi, b.lo, math.FMA(a.lo, b.hi, math.FMA(a.hi, b.hi, -product))))
}

// exp returns e^a as mantissa × 2^exponent. It sums Taylor's series for a small part of a, and squares that back.
func (a wide) exp() (mantissa wide, exponent int) {
	const terms, factorial, halvings = 8, 40320, 8
	twos := math.Round(a.hi / math.Ln2)
	small := a.plus(ln2.times(wide{hi: -twos})).times(wide{hi: 1.0 / (1 << halvings)})
	var excess wide // e^small - 1
	for n, coefficient := float64(terms), 1.0; n > 0; n, coefficient = n-1, coefficient*n {
		excess = excess.plus(wide{hi: coefficient}).times(small)
	}
	excess = excess.times(wide{1.0 / factorial, math.FMA(-1.0/factorial, factorial, 1) / factorial})
	for range halvings {
		excess = excess.times(excess.plus(wide{hi: 2}))
	}
	return excess.plus(wide{hi: 1}), int(twos)
}

// logarithm improves an estimate by one step of Newton's method.
func logarithm(x float64) wide {
	estimate := math.Log2(x) * math.Ln2
	inverse, exponent := wide{hi: -estimate}.exp()
	miss := inverse.times(wide{hi: math.Ldexp(x, exponent)}).plus(wide{hi: -1})
	return miss.plus(wide{hi: -miss.hi * miss.hi / 2}).plus(wide{hi: estimate})
}
