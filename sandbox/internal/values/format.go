package values

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/protocol"
)

const (
	maxShownDepth = 6
	maxShownItems = 100
)

// Format joins the arguments of console.log as Node does, but on one line.
// It stops soon after limit bytes.
func (r *Realm) Format(args []goja.Value, limit int) string {
	f := formatter{Realm: r, limit: limit}
	separator := ""
	if len(args) > 1 && goja.IsString(args[0]) {
		args, separator = f.substitute(args[0].String(), args[1:]), " "
	}
	for _, arg := range args {
		f.WriteString(separator)
		f.plain(arg)
		separator = " "
	}
	return f.String()
}

type formatter struct {
	*Realm
	strings.Builder
	limit int
	open  []*goja.Object
}

// substitute writes a format string, and returns the arguments that it did not use.
func (f *formatter) substitute(format string, args []goja.Value) []goja.Value {
	for {
		before, after, found := strings.Cut(format, "%")
		f.WriteString(before)
		switch {
		case !found:
			return args
		case strings.HasPrefix(after, "%"):
			f.WriteByte('%')
			format = after[1:]
		case after != "" && len(args) > 0 && strings.IndexByte("sdifjoOc", after[0]) >= 0:
			f.verb(after[0], args[0])
			format, args = after[1:], args[1:]
		default:
			f.WriteByte('%')
			format = after
		}
	}
}

func (f *formatter) verb(verb byte, v goja.Value) {
	switch {
	case verb == 'c': // a style
	case verb == 's' || goja.IsBigInt(v):
		f.plain(v)
	case verb == 'd' || verb == 'f':
		f.value(v.ToNumber())
	case verb == 'i':
		f.value(f.vm.ToValue(math.Trunc(v.ToFloat())))
	case verb == 'j':
		if data, _ := f.Encode(v, "value", protocol.CodeInvalidArguments); data != nil {
			f.Write(data)
			return
		}
		fallthrough
	default:
		f.value(v)
	}
}

// plain is value, but leaves a string unquoted.
func (f *formatter) plain(v goja.Value) {
	if goja.IsString(v) {
		f.WriteString(v.String())
	} else {
		f.value(v)
	}
}

func (f *formatter) value(v goja.Value) {
	switch v := orUndefined(v).(type) {
	case *goja.Object:
		f.object(v)
	case goja.String:
		f.WriteString(quote(v.String()))
	case *goja.Symbol:
		f.WriteString("Symbol(" + v.String() + ")")
	default:
		if goja.IsNumber(v) && v.ToFloat() == 0 && math.Signbit(v.ToFloat()) {
			f.WriteByte('-')
		}
		if f.WriteString(v.String()); goja.IsBigInt(v) {
			f.WriteByte('n')
		}
	}
}

func (f *formatter) object(o *goja.Object) {
	kind := kindOf(o)
	switch {
	case kind == kindFunction:
		if name := Get(o, "name").String(); name != "" {
			f.WriteString("[Function: " + name + "]")
		} else {
			f.WriteString("[Function (anonymous)]")
		}
	case kind == kindDate:
		if iso, ok := invoke(o, "toJSON"); ok && goja.IsString(iso) {
			f.WriteString(iso.String())
		} else {
			f.WriteString("Invalid Date")
		}
	case kind == kindRegExp:
		f.WriteString(o.String())
	case slices.Contains(f.open, o):
		f.WriteString("[Circular]")
	case len(f.open) == maxShownDepth:
		f.WriteString("[" + className(o) + "]")
	default:
		f.open = append(f.open, o)
		f.container(o, kind)
		f.open = f.open[:len(f.open)-1]
	}
}

func (f *formatter) container(o *goja.Object, kind kind) {
	switch kind {
	case kindArray, kindNumbers, kindBytes:
		f.array(o, kind)
	case kindMap, kindSet:
		f.collection(o, kind)
	case kindBoxed:
		f.WriteString("[" + o.ClassName() + ": ")
		f.value(f.unbox(o))
		f.WriteByte(']')
	case kindPromise:
		f.promise(o.Export().(*goja.Promise))
	case kindError:
		f.WriteString(strings.TrimSuffix(Get(o, "name").String()+": "+Get(o, "message").String(), ": "))
		if keys := slices.DeleteFunc(errorKeys(o)[2:], func(key string) bool { return o.Get(key) == nil }); len(keys) > 0 {
			f.WriteByte(' ')
			f.properties(o, keys)
		}
	default:
		keys, name := o.Keys(), className(o)
		if name != "Object" {
			f.WriteString(name + " ")
			// An object such as a URL has no visible keys, so show its string form.
			if len(keys) == 0 && o.Get("toString") != f.objectPrototype.Get("toString") {
				f.WriteString(quote(o.String()))
				return
			}
		}
		f.properties(o, keys)
	}
}

func (f *formatter) array(o *goja.Object, kind kind) {
	if o.ExportType() == bufferType {
		f.WriteString("ArrayBuffer { byteLength: " + strconv.Itoa(len(bytesOf(o))) + " }")
		return
	}
	n := int(Get(o, "length").ToInteger())
	if kind != kindArray {
		f.WriteString(className(o) + "(" + strconv.Itoa(n) + ") ")
	}
	f.list("[]", n, func(i int) { f.value(o.GetIdx(int64(i))) })
}

func (f *formatter) collection(o *goja.Object, kind kind) {
	var shown []goja.Value
	f.vm.ForOf(o, func(v goja.Value) bool {
		shown = append(shown, v)
		return len(shown) < maxShownItems
	})
	size := max(len(shown), int(Get(o, "size").ToInteger()))
	if len(shown) < maxShownItems {
		size = len(shown)
	}
	f.WriteString(className(o) + "(" + strconv.Itoa(size) + ") ")
	f.list("{}", size, func(i int) {
		if kind == kindSet {
			f.value(shown[i])
			return
		}
		f.value(Get(shown[i], "0"))
		f.WriteString(" => ")
		f.value(Get(shown[i], "1"))
	})
}

func (f *formatter) promise(p *goja.Promise) {
	if p.State() == goja.PromiseStatePending {
		f.WriteString("Promise { <pending> }")
		return
	}
	if f.WriteString("Promise { "); p.State() == goja.PromiseStateRejected {
		f.WriteString("<rejected> ")
	}
	f.value(p.Result())
	f.WriteString(" }")
}

func (f *formatter) properties(o *goja.Object, keys []string) {
	f.list("{}", len(keys), func(i int) {
		if isIdentifier(keys[i]) {
			f.WriteString(keys[i] + ": ")
		} else {
			f.WriteString(quote(keys[i]) + ": ")
		}
		f.value(o.Get(keys[i]))
	})
}

// list writes n items between a pair of brackets.
func (f *formatter) list(brackets string, n int, item func(i int)) {
	f.WriteByte(brackets[0])
	for i := range n {
		if i > 0 {
			f.WriteByte(',')
		}
		if f.WriteByte(' '); i == maxShownItems || f.Len() > f.limit {
			f.WriteString("... " + strconv.Itoa(n-i) + " more items")
			break
		}
		item(i)
	}
	if n > 0 {
		f.WriteByte(' ')
	}
	f.WriteByte(brackets[1])
}

func className(o *goja.Object) string {
	if prototype := o.Prototype(); prototype != nil {
		if name := Get(prototype.Get("constructor"), "name"); goja.IsString(name) && name.String() != "" {
			return name.String()
		}
	}
	return "Object"
}

func quote(s string) string {
	quoted := strconv.Quote(s)
	if strings.Contains(s, "'") {
		return quoted
	}
	return "'" + strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`) + "'"
}

func isIdentifier(s string) bool {
	for i, c := range s {
		if c != '_' && c != '$' && (c|0x20 < 'a' || c|0x20 > 'z') && (i == 0 || c < '0' || c > '9') {
			return false
		}
	}
	return s != ""
}
