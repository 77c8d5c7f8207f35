package agents

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/fermata/fermata/internal/api/httpapi"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

type object = map[string]any

// statuses are the HTTP statuses in which the platform differs from [httpapi.Status].
var statuses = map[protocol.Code]int{
	protocol.CodeInvalidParams: http.StatusUnprocessableEntity,
	protocol.CodePauseExpired:  http.StatusConflict,
}

var errorTypes = map[int]string{
	http.StatusUnauthorized:        "AuthenticationError",
	http.StatusForbidden:           "ForbiddenError",
	http.StatusNotFound:            "NotFoundError",
	http.StatusConflict:            "ConflictError",
	http.StatusTooManyRequests:     "RateLimitError",
	http.StatusInternalServerError: "ServerError",
	http.StatusServiceUnavailable:  "ServerError",
}

// reply sends data in the envelope of a success.
func (r request) reply(status int, message string, data any) error {
	envelope := object{"success": true, "message": message, "data": data}
	if ignored := *r.ignored; ignored != nil {
		envelope["ignored"], envelope["message"] = ignored, message+". These fields have no effect: "+strings.Join(ignored, ", ")
	}
	return send(r.w, status, envelope)
}

// replyList sends the items, converted by show. It sends all of them, unless the query has a page or a limit.
func replyList[T, Shown any](r request, message string, items []T, show func(T) Shown) error {
	if query := r.URL.Query(); !query.Has("page") && !query.Has("limit") {
		return r.reply(http.StatusOK, message, each(items, show))
	}
	return replyPage(r, message, show, func(skip, limit int) ([]T, int, error) { return window(items, skip, limit), len(items), nil })
}

// replyPage sends the page that the query asks for.
func replyPage[T, Shown any](r request, message string, show func(T) Shown, fetch func(skip, limit int) (items []T, total int, err error)) error {
	page, limit, err := r.paging()
	if err != nil {
		return err
	}
	items, total, err := fetch((page-1)*limit, limit)
	if err != nil {
		return err
	}
	return send(r.w, http.StatusOK, object{
		"success": true, "message": message, "data": each(items, show),
		"total": total, "page": page, "limit": limit, "has_next": page*limit < total, "has_prev": page > 1,
	})
}

func window[T any](items []T, skip, limit int) []T {
	return items[min(skip, len(items)):min(skip+limit, len(items))]
}

func each[T, Shown any](items []T, show func(T) Shown) []Shown {
	shown := make([]Shown, len(items))
	for i, item := range items {
		shown[i] = show(item)
	}
	return shown
}

// refuse sends an error. The message and details are repeated at the top level, where the platform's SDK reads them.
func refuse(w http.ResponseWriter, status int, err *protocol.Error) {
	details := json.RawMessage("{}")
	if err.Data != nil {
		details = err.Data
	}
	_ = send(w, status, object{
		"success": false, "message": err.Error(), "details": details,
		"error": object{"type": cmp.Or(errorTypes[status], "ValidationError"), "code": err.Code, "message": err.Error(), "details": details},
	})
}

func send(w http.ResponseWriter, status int, body any) error {
	text, err := codec.Marshal(body)
	if err == nil {
		httpapi.WriteJSON(w, status, append(text, '\n'))
	}
	return err
}
