package provider

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/golang-jwt/jwt/v5"

	"github.com/fermata/fermata/client/internal/publish"
	"github.com/fermata/fermata/internal/codec"
)

const maxRequestBytes = 16 << 20

// ServeHTTP serves POST /execute and GET /health. It is for a program with a server of its own,
// which calls [Agent.Register] in place of Start.
func (a *Agent) ServeHTTP(w http.ResponseWriter, r *http.Request) { a.routes.ServeHTTP(w, r) }

type consumerKey struct{}

// Consumer returns the registry's id for the caller that a task with this context is serving.
func Consumer(ctx context.Context) string {
	id, _ := ctx.Value(consumerKey{}).(string)
	return id
}

func (a *Agent) health(w http.ResponseWriter, _ *http.Request) {
	respond(w, http.StatusOK, map[string]string{"status": "ok", "agentId": a.config.ID})
}

func (a *Agent) execute(w http.ResponseWriter, r *http.Request) {
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	// Authenticate before rate-limiting: behind a proxy all callers share one address, whose limit strangers must not use up.
	consumer, status, err := a.authenticate(r)
	if err != nil {
		a.config.Logger.Warn("refused an execution key", "from", address, "error", err)
		fail(w, status, err)
		return
	}
	if !a.admit(address, w.Header()) {
		fail(w, http.StatusTooManyRequests, fmt.Errorf("the rate limit is %d a second: wait a second", a.config.RateLimit))
		return
	}
	call, status, err := readCall(w, r)
	if err != nil {
		fail(w, status, err)
		return
	}
	data, err := a.tasks.Call(context.WithValue(r.Context(), consumerKey{}, consumer), call.Task, call.Params)
	switch {
	case err == nil:
		respond(w, http.StatusOK, reply{Success: true, Data: data})
	case errors.As(err, new(publish.Refusal)):
		fail(w, http.StatusBadRequest, err)
	case errors.Is(err, publish.ErrPanicked):
		fail(w, http.StatusInternalServerError, err)
	default:
		fail(w, http.StatusOK, err)
	}
}

// authenticate returns whom the request's execution key was issued to, or else the status to refuse it with.
func (a *Agent) authenticate(r *http.Request) (consumer string, status int, err error) {
	scheme, key, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") || key == "" {
		return "", http.StatusUnauthorized, errors.New("an execution key is required: send the one from the registry's search as a bearer token")
	}
	var claims struct {
		jwt.RegisteredClaims
		AgentID  string `json:"agent_id"`
		Consumer string `json:"consumer_caller_id"`
	}
	secret := func(*jwt.Token) (any, error) { return []byte(a.config.Secret), nil }
	if _, err := jwt.ParseWithClaims(key, &claims, secret, jwt.WithValidMethods([]string{"HS256"}), jwt.WithExpirationRequired()); err != nil {
		return "", http.StatusForbidden, fmt.Errorf("invalid execution key: %w", err)
	}
	if claims.AgentID != a.config.ID {
		return "", http.StatusForbidden, errors.New("the execution key is for another agent")
	}
	return claims.Consumer, http.StatusOK, nil
}

type call struct {
	Task   string          `json:"task"`
	Params json.RawMessage `json:"params"`
}

func readCall(w http.ResponseWriter, r *http.Request) (c call, status int, err error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	if errors.As(err, new(*http.MaxBytesError)) {
		return c, http.StatusRequestEntityTooLarge, fmt.Errorf("the request is over %d MiB", maxRequestBytes>>20)
	}
	if err != nil || codec.Unmarshal(body, &c) != nil || c.Task == "" {
		return c, http.StatusBadRequest, errors.New(`the body must be JSON of the form {"task": "name", "params": {}}`)
	}
	return c, http.StatusOK, nil
}

type reply struct {
	Success bool            `json:"success"`
	Data    json.RawMessage `json:"data,omitzero"`
	Error   string          `json:"error,omitempty"`
}

func fail(w http.ResponseWriter, status int, err error) {
	respond(w, status, reply{Error: err.Error()})
}

func respond(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(codec.MustMarshal(body)) // the caller may have gone
}
