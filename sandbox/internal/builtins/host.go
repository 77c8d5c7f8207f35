package builtins

import (
	"crypto"
	_ "crypto/sha1" //nolint:gosec // scripts may ask for it by name
	_ "crypto/sha256"
	_ "crypto/sha512"
	"unicode/utf8"

	"github.com/dop251/goja"
	"github.com/nlnwa/whatwg-url/url"

	"github.com/fermata/fermata/sandbox/internal/builtins/native"
)

// host makes the object that js/host.d.ts describes.
func (r *realm) host() *goja.Object {
	host := r.vm.NewObject()
	native.Define(host, "started", r.vm.ToValue(r.hooks.Started))
	method := func(name string, body func(args goja.FunctionCall) any) {
		native.Method(r.vm, host, name, func(call goja.FunctionCall) goja.Value { return r.vm.ToValue(body(call)) })
	}
	method("now", func(goja.FunctionCall) any { return r.hooks.Now() })
	method("random", func(call goja.FunctionCall) any {
		r.hooks.Random(bytesOf(call.Argument(0)))
		return nil
	})
	method("setTimer", func(call goja.FunctionCall) any {
		fire, _ := goja.AssertFunction(call.Argument(1))
		r.hooks.SetTimer(call.Argument(0).ToFloat(), func() {
			_, err := fire(goja.Undefined())
			native.Check(err)
		})
		return nil
	})
	method("encode", func(call goja.FunctionCall) any {
		return r.vm.NewArrayBuffer(encode(native.String(r.vm, call.Argument(0)), call.Argument(1).String()))
	})
	method("decode", func(call goja.FunctionCall) any { return decode(bytesOf(call.Argument(0)), call.Argument(1).String()) })
	method("isUTF8", func(call goja.FunctionCall) any { return utf8.Valid(bytesOf(call.Argument(0))) })
	method("digest", r.digest)
	method("parseURL", r.parseURL)
	method("changeURL", r.changeURL)
	return host
}

// bytesOf returns the memory of a Uint8Array, not a copy.
func bytesOf(array goja.Value) []byte {
	data, _ := array.Export().([]byte)
	return data
}

func (r *realm) digest(call goja.FunctionCall) any {
	for _, algorithm := range []crypto.Hash{crypto.SHA1, crypto.SHA256, crypto.SHA384, crypto.SHA512} {
		if algorithm.String() == call.Argument(0).String() {
			hash := algorithm.New()
			hash.Write(bytesOf(call.Argument(1)))
			return r.vm.NewArrayBuffer(hash.Sum(nil))
		}
	}
	return nil
}

var urlFields = []struct {
	name string
	get  func(*url.Url) string
	set  func(*url.Url, string)
}{
	{"protocol", (*url.Url).Protocol, (*url.Url).SetProtocol},
	{"username", (*url.Url).Username, (*url.Url).SetUsername},
	{"password", (*url.Url).Password, (*url.Url).SetPassword},
	{"host", (*url.Url).Host, (*url.Url).SetHost},
	{"hostname", (*url.Url).Hostname, (*url.Url).SetHostname},
	{"port", (*url.Url).Port, (*url.Url).SetPort},
	{"pathname", (*url.Url).Pathname, (*url.Url).SetPathname},
	{"search", (*url.Url).Search, (*url.Url).SetSearch},
	{"hash", (*url.Url).Hash, (*url.Url).SetHash},
}

func (r *realm) parseURL(call goja.FunctionCall) any {
	parse := url.Parse
	if !goja.IsUndefined(call.Argument(1)) {
		base, err := url.Parse(call.Argument(1).String())
		if err != nil {
			return nil
		}
		parse = base.Parse
	}
	parsed, err := parse(call.Argument(0).String())
	if err != nil {
		return nil
	}
	return r.fieldsOf(parsed)
}

func (r *realm) changeURL(call goja.FunctionCall) any {
	parsed, err := url.Parse(call.Argument(0).String())
	if err != nil {
		panic(r.vm.NewTypeError("Invalid URL"))
	}
	for _, field := range urlFields {
		if field.name == call.Argument(1).String() {
			field.set(parsed, call.Argument(2).String())
		}
	}
	return r.fieldsOf(parsed)
}

func (r *realm) fieldsOf(parsed *url.Url) *goja.Object {
	fields := r.vm.NewObject()
	native.Define(fields, "href", r.vm.ToValue(parsed.Href(false)))
	for _, field := range urlFields {
		native.Define(fields, field.name, r.vm.ToValue(field.get(parsed)))
	}
	return fields
}
