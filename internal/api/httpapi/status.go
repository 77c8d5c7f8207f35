package httpapi

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/fermata/fermata/protocol"
)

var statuses = map[protocol.Code]int{
	protocol.CodeParseError:       http.StatusBadRequest,
	protocol.CodeInvalidRequest:   http.StatusBadRequest,
	protocol.CodeInvalidParams:    http.StatusBadRequest,
	protocol.CodeUnauthenticated:  http.StatusUnauthorized,
	protocol.CodeForbidden:        http.StatusForbidden,
	protocol.CodeNotFound:         http.StatusNotFound,
	protocol.CodeConflict:         http.StatusConflict,
	protocol.CodePauseExpired:     http.StatusGone,
	protocol.CodeTooLarge:         http.StatusRequestEntityTooLarge,
	protocol.CodeRateLimited:      http.StatusTooManyRequests,
	protocol.CodeToolFailed:       http.StatusBadGateway,
	protocol.CodeToolUnreachable:  http.StatusServiceUnavailable,
	protocol.CodeBusy:             http.StatusServiceUnavailable,
	protocol.CodeStoreUnavailable: http.StatusServiceUnavailable,
}

// Status returns the HTTP status for an error, and sets the headers that go with it.
func Status(header http.Header, err error) int {
	failure := protocol.AsError(err, protocol.CodeInternal)
	switch failure.Code {
	case protocol.CodeUnauthenticated:
		header.Set("WWW-Authenticate", `Bearer realm="fermata"`)
	case protocol.CodeRateLimited:
		header.Set("Retry-After", strconv.Itoa(int((failure.RetryAfter()+time.Second-1)/time.Second)))
	case protocol.CodeBusy, protocol.CodeStoreUnavailable:
		if failure.Data == nil { // Data names a held execution, which a retry would start twice
			header.Set("Retry-After", "1")
		}
	}
	return cmp.Or(statuses[failure.Code], http.StatusInternalServerError)
}

// WriteJSON is [Write] for JSON.
func WriteJSON(w http.ResponseWriter, status int, body []byte) {
	Write(w, status, "application/json", body)
}

// Write sends a whole reply. It fails only if the client has gone, so it reports nothing.
func Write(w http.ResponseWriter, status int, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body)
}
