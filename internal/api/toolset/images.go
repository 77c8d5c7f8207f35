package toolset

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/fermata/fermata/protocol"
)

const (
	maxImages     = 16
	maxImageBytes = 5 << 20 // of base64, in one result
	maxImageDepth = 32
)

var (
	// imageTypes are the types that models accept. Any other type makes a host fail the whole conversation.
	imageTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}
	// imageFields are the fields that hold the bytes of an MCP image, an MCP resource, and an HTTP API's reply.
	imageFields = []string{"data", "blob", "base64"}
)

// An imageList collects the images of a result. Those past its limits stay in the JSON, as text.
type imageList struct {
	images []protocol.Image
	bytes  int
}

// takeFrom returns value with a reference in place of each image's bytes.
func (g *imageList) takeFrom(value json.RawMessage) json.RawMessage {
	if !bytes.Contains(value, []byte(`"mimeType"`)) {
		return value
	}
	return g.copy(nil, gjson.ParseBytes(value), 0)
}

func (g *imageList) copy(out []byte, value gjson.Result, depth int) []byte {
	if value.Type != gjson.JSON || depth == maxImageDepth || !strings.Contains(value.Raw, `"mimeType"`) {
		return append(out, value.Raw...)
	}
	mimeType := value.Get("mimeType").Str
	out = append(out, value.Raw[0])
	separator := ""
	for key, member := range value.ForEach {
		out, separator = append(out, separator...), ","
		if value.IsObject() {
			out = append(append(out, key.Raw...), ':')
		}
		if slices.Contains(imageFields, key.Str) && g.add(mimeType, member.Str) {
			out = fmt.Appendf(out, `"(attached as image %d)"`, len(g.images))
		} else {
			out = g.copy(out, member, depth+1)
		}
	}
	return append(out, value.Raw[len(value.Raw)-1])
}

func (g *imageList) add(mimeType, encoded string) bool {
	if !strings.HasPrefix(strings.ToLower(mimeType), "image/") || len(g.images) == maxImages || g.bytes+len(encoded) > maxImageBytes {
		return false
	}
	data, err := base64.StdEncoding.DecodeString(encoded)
	sniffed := http.DetectContentType(data) // models refuse an image whose type is misnamed
	if err != nil || !slices.Contains(imageTypes, sniffed) {
		return false
	}
	g.images, g.bytes = append(g.images, protocol.Image{MIMEType: sniffed, Data: data}), g.bytes+len(encoded)
	return true
}
