// Package fingerprint makes the digests for [protocol.Tool.Fingerprint].
//
// Journals store them, so changing a digest's inputs makes every open approval ask again.
package fingerprint

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/fermata/fermata/internal/text/redact"
)

// Of returns a digest of the parts, in order.
func Of(parts ...string) string {
	var text []byte
	for _, part := range parts {
		text = append(append(strconv.AppendInt(text, int64(len(part)), 10), ':'), part...)
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:12])
}

// OfFixed returns a digest of the query and headers that a source sends with every request.
func OfFixed(query string, header http.Header, secrets []string) string {
	settings := []string{query}
	for _, name := range slices.Sorted(maps.Keys(header)) {
		settings = append(settings, name+": "+header.Get(name))
	}
	return OfSettings(settings, secrets)
}

// OfSettings returns a digest of settings with their secrets redacted, so that rotating a secret does not change it.
func OfSettings(settings, secrets []string) string {
	return Of(redact.New(secrets).Text(strings.Join(settings, "\x00")))
}
