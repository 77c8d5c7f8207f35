package mcp

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fermata/fermata/internal/api/toolset"
	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/internal/engine"
	"github.com/fermata/fermata/protocol"
)

const (
	maxRounds  = 9 // the official clients fail a call that takes more
	maxInRound = 100
	roundTTL   = time.Hour
)

// A round is the signed requestState that is sent with questions, and comes back with their answers. Its subject is the
// user, and its audience is a digest of the tool call.
type round struct {
	jwt.RegisteredClaims
	Execution string   `json:"execution"`
	Callbacks []string `json:"callbacks"`
	Plan      string   `json:"plan,omitempty"` // if set, the first question is about this plan
	Number    int      `json:"round"`
	AskedAt   int64    `json:"askedAt"` // in Unix milliseconds
	Dismissed bool     `json:"dismissed,omitempty"`
}

var errBadState = protocol.Errorf(protocol.CodeInvalidParams, "requestState is not one that this server gave for this call, so no answer was taken").
	WithHint("Do not run the script again: call wait, which lists recent executions if given no executionId.")

// digest hashes the tool's name and arguments.
func (r *request) digest() string {
	sum := sha256.Sum256([]byte(r.call.Params.Name + codec.Sorted(r.call.Params.Arguments)))
	return hex.EncodeToString(sum[:])
}

// A question is what a round asks for one callback.
type question struct {
	callbackID string
	planID     string // set if the question is about a plan; callbackID is then one of the plan's approvals
	request    mcp.InputRequest
}

func (f *follower) askRound(id string, wanted []question) (*mcp.CallToolResult, error) {
	state := round{Execution: id, Plan: wanted[0].planID, Number: f.rounds + 1, AskedAt: time.Now().UnixMilli(), Dismissed: f.dismissed}
	state.Subject, state.Audience, state.ExpiresAt = f.caller.User, jwt.ClaimStrings{f.digest()}, jwt.NewNumericDate(time.Now().Add(roundTTL))
	questions := mcp.InputRequestMap{}
	for i, q := range wanted[:min(len(wanted), maxInRound)] {
		questions[questionKey(i, q.callbackID)] = q.request
		state.Callbacks = append(state.Callbacks, q.callbackID)
	}
	signed, err := jwt.NewWithClaims(jwt.SigningMethodHS256, state).SignedString(f.stateKey)
	return &mcp.CallToolResult{InputRequests: questions, RequestState: signed}, err
}

// questionKey returns a key that sorts in the order that the script asked, so that hosts show the questions in that order.
func questionKey(place int, callbackID string) string {
	return fmt.Sprintf("q%02d_%s", place, callbackID)
}

// readRound verifies and decodes the request's round. If it has expired, its questions are dropped, to be asked again.
func (r *request) readRound() (state round, err error) {
	_, err = jwt.ParseWithClaims(r.call.Params.RequestState, &state, func(*jwt.Token) (any, error) { return r.stateKey, nil },
		jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Alg()}), jwt.WithoutClaimsValidation())
	if err != nil || state.Subject != r.caller.User || !slices.Contains(state.Audience, r.digest()) {
		return state, errBadState
	}
	if !time.Now().Before(state.ExpiresAt.Time) {
		state.Callbacks = nil
	}
	return state, nil
}

// takeRound gives the engine the answers to the questions of the request's round, and to no others.
func (f *follower) takeRound(ctx context.Context) (*protocol.Execution, error) {
	state, err := f.readRound()
	if err != nil {
		return nil, err
	}
	f.rounds, f.dismissed = state.Number, state.Dismissed
	x, err := f.options.Engine.Get(ctx, engine.Client{Caller: f.caller}, &protocol.GetParams{ExecutionID: state.Execution, Services: &protocol.ClientServices{}})
	if err != nil {
		return nil, err
	}
	var answers []protocol.Answer
	for _, callback := range x.Callbacks {
		place := slices.Index(state.Callbacks, callback.ID)
		response := f.call.Params.InputResponses[questionKey(place, callback.ID)]
		if place < 0 || response == nil {
			continue
		}
		reply, isReply := response.(*mcp.ElicitResult)
		if isReply && f.voidIfUnseen(reply, time.UnixMilli(state.AskedAt)) && f.call.Params.Name == toolset.Wait {
			f.known = x.Callbacks // so that the request waits for an answer from elsewhere
		}
		if isReply && place == 0 && state.Plan != "" {
			f.takePlanReply(ctx, x, state.Plan, reply)
		} else if isReply && callback.Type == protocol.CallbackOAuth {
			f.dismissed = !f.takeLinkReply(ctx, f.linkOf(callback), reply) || f.dismissed
		} else if answer, answered := answerFrom(callback, response); answered {
			answers = append(answers, answer)
		} else if callback.Type == protocol.CallbackApproval {
			f.dismissed = true
		}
	}
	return f.resume(ctx, x.ID, answers)
}
