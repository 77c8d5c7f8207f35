package plain

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dop251/goja"
	"github.com/dop251/goja/unistring"
	"github.com/go-json-experiment/json/jsontext"
)

// maxDepth bounds nesting, which also stops a cycle.
const maxDepth = 64

// JSON returns what JSON.stringify(o, null, indent) would, if o holds only plain data and that
// takes at most limit bytes. Otherwise it returns nil. It runs no script code.
func (r *Realm) JSON(o *goja.Object, indent string, limit int) []byte {
	if !known || r.mayInheritToJSON() {
		return nil
	}
	w := writer{Realm: r, indent: indent, limit: limit}
	if !w.value(o, 0) || len(w.out) > limit {
		return nil
	}
	return w.out
}

func (r *Realm) mayInheritToJSON() bool {
	objects, arrays := baseOf(r.object).prototype, baseOf(r.array).prototype
	return baseOf(objects).values["toJSON"] != nil || baseOf(arrays).values["toJSON"] != nil || arrays.Prototype() != objects
}

// isLike reports whether o has the implementation and class of sample, its prototype or none, and no symbols.
func isLike(o, sample *goja.Object) bool {
	if selfOf(o).methods != selfOf(sample).methods {
		return false
	}
	base, usual := baseOf(o), baseOf(sample)
	return base.class == usual.class && (base.prototype == usual.prototype || base.prototype == nil) && base.symValues == nil
}

// A writer's methods report false at anything that is not plain: a getter, a hole, a Date, a BigInt, NaN...
type writer struct {
	*Realm
	indent string
	limit  int
	out    []byte
}

func (w *writer) value(v goja.Value, depth int) bool {
	const headroom = 64
	if cap(w.out)-len(w.out) < headroom { // append alone would grow it by only a quarter
		w.out = slices.Grow(w.out, max(len(w.out), headroom))
	}
	switch {
	case asciiStrings.holds(v):
		return w.text(v.String())
	case integers.holds(v):
		w.out = strconv.AppendInt(w.out, v.ToInteger(), 10)
	case floats.holds(v):
		return w.float(v)
	case booleans.holds(v) || goja.IsNull(v):
		w.out = append(w.out, v.String()...)
	default:
		return w.other(v, depth)
	}
	return true
}

func (w *writer) other(v goja.Value, depth int) bool {
	switch v := v.(type) {
	case *goja.Object:
		Load(v)
		return depth < maxDepth && (isLike(v, w.object) && w.members(v, depth) || isLike(v, w.array) && w.items(v, depth))
	case goja.String:
		return w.unicode(v.String())
	}
	return false
}

func (w *writer) float(v goja.Value) bool {
	switch f := v.ToFloat(); {
	case math.IsNaN(f) || math.IsInf(f, 0):
		return false
	case 1e-6 <= math.Abs(f) && math.Abs(f) < 1e21: // JavaScript writes these with no exponent
		w.out = strconv.AppendFloat(w.out, f, 'f', -1, 64)
	default:
		w.out = append(w.out, v.String()...)
	}
	return true
}

func (w *writer) text(s string) bool {
	var err error
	w.out, err = jsontext.AppendQuote(w.out, s)
	return err == nil
}

// unicode refuses U+FFFD, which may stand for half a surrogate pair.
func (w *writer) unicode(s string) bool { return !strings.Contains(s, "\uFFFD") && w.text(s) }

func (w *writer) items(o *goja.Object, depth int) bool {
	a := (*arrayObject)(selfOf(o).data)
	if len(a.values) != int(a.length) || len(a.baseObject.propNames) > 1 {
		return false
	}
	w.out = append(w.out, '[')
	for i, item := range a.values {
		if goja.IsUndefined(item) {
			item = goja.Null()
		}
		if !w.next(i, depth+1) || !w.value(item, depth+1) {
			return false
		}
	}
	w.end(']', len(a.values), depth)
	return true
}

func (w *writer) members(o *goja.Object, depth int) bool {
	base, count := baseOf(o), 0
	if slices.ContainsFunc(base.propNames[base.lastSortedPropLen:], mayBeIndex) {
		o.GetOwnPropertyNames() // which moves indices to the front
	}
	w.out = append(w.out, '{')
	for _, name := range base.propNames {
		value := base.values[name]
		if goja.IsUndefined(value) {
			continue
		}
		if !w.next(count, depth+1) || !w.name(name) || !w.value(value, depth+1) {
			return false
		}
		count++
	}
	w.end('}', count, depth)
	return true
}

func mayBeIndex(name unistring.String) bool { return name != "" && name[0]-'0' <= 9 }

func (w *writer) name(name unistring.String) (ok bool) {
	if name.AsUtf16() == nil {
		ok = w.text(string(name))
	} else {
		ok = w.unicode(name.String())
	}
	if w.out = append(w.out, ':'); w.indent != "" {
		w.out = append(w.out, ' ')
	}
	return ok
}

// next starts an item or a member; count is how many precede it.
func (w *writer) next(count, depth int) bool {
	if count > 0 {
		w.out = append(w.out, ',')
	}
	w.newLine(depth)
	return len(w.out) <= w.limit
}

func (w *writer) end(bracket byte, count, depth int) {
	if count > 0 {
		w.newLine(depth)
	}
	w.out = append(w.out, bracket)
}

func (w *writer) newLine(depth int) {
	if w.indent == "" {
		return
	}
	w.out = append(w.out, '\n')
	for range depth {
		w.out = append(w.out, w.indent...)
	}
}
