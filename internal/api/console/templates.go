package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"path"
	"time"

	"github.com/fermata/fermata/callbacks"
	"github.com/fermata/fermata/protocol"
)

//go:embed templates assets
var files embed.FS

var pages = []string{"signin", "problem", "inbox", "executions", "execution", "tools", "tool", "sources", "accounts", "link", "hosts", "authorize", "playground", "scripts", "save"}

func (c *Console) parseTemplates() map[string]*template.Template {
	shared := template.Must(template.New("").Funcs(template.FuncMap{
		"at": c.at, "segment": url.PathEscape,
		"text": reveal, "brief": brief, "json": revealJSON, "sentence": sentence, "verdict": verdict, "limits": callbacks.GrantLimits,
		"span": formatSpan, "count": count, "percent": func(fraction float64) string { return fmt.Sprintf("%.0f%%", 100*fraction) },
		"utc":         func(ms int64) time.Time { return time.UnixMilli(ms).UTC() },
		"statusLabel": func(status any) string { return statusLabels[fmt.Sprint(status)] },
	}).ParseFS(files, "templates/shared/*.html"))
	parsed := map[string]*template.Template{}
	for _, name := range pages {
		parsed[name] = template.Must(template.Must(shared.Clone()).ParseFS(files, "templates/"+name+".html"))
	}
	return parsed
}

// statusLabels are for executions and for calls.
var statusLabels = map[string]string{
	string(protocol.StatusRunning): "Running", string(protocol.StatusPaused): "Paused", string(protocol.StatusSuccess): "Succeeded",
	string(protocol.StatusError): "Failed", string(protocol.StatusTimeout): "Timed out", string(protocol.StatusCancelled): "Cancelled",
	string(protocol.CallPending): "Pending", string(protocol.CallDenied): "Denied",
	string(protocol.CallUnknown): "Outcome unknown", string(protocol.CallWithdrawn): "Withdrawn",
}

func verdict(approved *bool) string {
	switch {
	case approved == nil:
		return "Answered"
	case *approved:
		return "Approved"
	}
	return "Denied"
}

func serveAsset(w http.ResponseWriter, r *http.Request) {
	content, err := files.ReadFile("assets/" + r.PathValue("name"))
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	if mediaType, ok := mediaTypes[path.Ext(r.URL.Path)]; ok {
		w.Header().Set("Content-Type", mediaType)
	}
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}

// mediaTypes overrides the system's table, which on Windows may map .js to text/plain.
var mediaTypes = map[string]string{".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml"}
