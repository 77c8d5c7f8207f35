package script

import (
	"encoding/base64"
	"errors"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/internal/text/textfile"
	"github.com/fermata/fermata/protocol"
	"github.com/fermata/fermata/sandbox/internal/builtins/native"
	"github.com/fermata/fermata/sandbox/internal/formats"
	"github.com/fermata/fermata/sandbox/internal/values"
)

// addFormats gives atp its csv, yaml, xml and html.
func (r *Runtime) addFormats(atp *goja.Object) {
	var format *goja.Object
	for i, f := range formats.Functions {
		if i == 0 || formats.Functions[i-1].Format != f.Format {
			format = r.vm.NewObject()
			set(atp, f.Format, format)
		}
		r.method(format, f.Name, func(call goja.FunctionCall) goja.Value {
			value, err := r.convert(f, call.Argument(0), call.Argument(1))
			if err != nil {
				panic(native.Error(r.vm, "Error", "atp.%s.%s: %s", f.Format, f.Name, protocol.AsError(err, "").Message))
			}
			return value
		})
	}
}

func (r *Runtime) convert(f formats.Function, first, second goja.Value) (goja.Value, error) {
	read := r.document
	if f.Writes {
		read = r.jsonOf
	}
	input, err := read(first)
	if err != nil {
		return nil, err
	}
	var option []byte
	if !goja.IsNumber(second) { // a number is map's index, as in pages.map(atp.html.text)
		var problem *protocol.Error
		if option, problem = r.values.Encode(second, "options", protocol.CodeInvalidArguments); problem != nil {
			return nil, problem
		}
	}
	result, err := f.Call(input, option)
	if err != nil {
		return nil, err
	}
	return r.parse(result)
}

func (r *Runtime) jsonOf(value goja.Value) (string, error) {
	json, problem := r.values.Encode(value, "value", protocol.CodeInvalidArguments)
	switch {
	case problem != nil:
		return "", problem
	case json == nil:
		return "", errors.New("the value is undefined")
	}
	return string(json), nil
}

// document takes text, bytes, or the {mimeType, base64} that a tool gives for a file.
func (r *Runtime) document(value goja.Value) (string, error) {
	if goja.IsString(value) {
		return value.String(), nil
	}
	encoded := values.Get(value, "base64")
	data, err := base64.StdEncoding.DecodeString(encoded.String())
	if !goja.IsString(encoded) {
		var isBytes bool
		if data, isBytes = values.Bytes(value); !isBytes {
			return "", protocol.Errorf("", "it takes a string, bytes or {base64}. %s", checkTheValue)
		}
	} else if err != nil {
		return "", err
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return "", errors.New(`the file is not UTF-8 text: decode it first, as in new TextDecoder("windows-1252").decode(Buffer.from(file.base64, "base64"))`)
	}
	return string(text), nil
}
