package builtins_test

import (
	"testing"

	"github.com/dop251/goja"

	"github.com/fermata/fermata/sandbox/internal/builtins"
)

func BenchmarkInstall(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		builtins.Install(goja.New(), builtins.Hooks{})
	}
}
