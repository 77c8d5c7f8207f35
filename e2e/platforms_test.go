//go:build interop

package e2e

import (
	"os"
	"testing"

	"golang.org/x/tools/go/packages"
)

// Checking types from source takes a tenth of the time that compiling for each platform would.
func TestCodeForOtherPlatformsHasNoTypeErrors(t *testing.T) {
	for system, processor := range map[string]string{"darwin": "arm64", "windows": "amd64", "linux": "arm64"} {
		loaded, err := packages.Load(&packages.Config{
			Mode: packages.LoadAllSyntax &^ packages.NeedTypesInfo, Env: append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+processor),
		}, "../sandbox", "../internal/source/mcp") // the packages that have files for each platform
		if err != nil || packages.PrintErrors(loaded) > 0 {
			t.Errorf("%s/%s: the code does not load: %v", system, processor, err)
		}
	}
}
