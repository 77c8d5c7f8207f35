package builtins

import "github.com/dop251/goja"

var moduleOf = map[string]string{}

func (r *realm) module(string) *goja.Object { return nil }
