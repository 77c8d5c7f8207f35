// Command generate writes locales.zip, from the answers that Node's Intl gives.
//
// The data is Unicode CLDR's, by way of Node's ICU. Run it with go generate.
package main

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func main() {
	if err := generate(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func generate(ctx context.Context) error {
	zones, err := zoneNames(ctx)
	if err != nil {
		return err
	}
	node := exec.CommandContext(ctx, "node", append([]string{"generate/tables.mjs"}, zones...)...)
	node.Stderr = os.Stderr
	output, err := node.Output()
	if err != nil {
		return err
	}
	var tables []struct {
		Path string
		Data json.RawMessage
	}
	if err := json.Unmarshal(output, &tables); err != nil {
		return err
	}
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	for _, table := range tables {
		file, err := archive.Create(table.Path)
		if err != nil {
			return err
		}
		if _, err := file.Write(table.Data); err != nil {
			return err
		}
	}
	if err := archive.Close(); err != nil {
		return err
	}
	return os.WriteFile("locales.zip", packed.Bytes(), 0o644) //nolint:gosec // a source file
}

// zoneNames lists the zones that time/tzdata holds. Node lists none of their aliases.
func zoneNames(ctx context.Context) ([]string, error) {
	root, err := exec.CommandContext(ctx, "go", "env", "GOROOT").Output()
	if err != nil {
		return nil, err
	}
	archive, err := zip.OpenReader(filepath.Join(strings.TrimSpace(string(root)), "lib", "time", "zoneinfo.zip"))
	if err != nil {
		return nil, err
	}
	var names []string
	for _, file := range archive.File {
		names = append(names, file.Name)
	}
	return names, archive.Close()
}
