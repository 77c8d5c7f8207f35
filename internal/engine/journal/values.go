package journal

import (
	"encoding/json"
	"errors"

	"github.com/fermata/fermata/internal/codec"
	"github.com/fermata/fermata/protocol"
)

// Unavailable converts a store's failure into an error for a client.
func Unavailable(err error) *protocol.Error {
	failure := protocol.Errorf(protocol.CodeStoreUnavailable, "the store failed: %v", err)
	if errors.Is(err, ErrUnconfirmed) {
		return failure.WithHint("It may have been stored. Send the same request again once the store is back, which repeats nothing.")
	}
	return failure.WithHint("Nothing was changed. Check the server's disk or database, then send the request again.")
}

// CheckValue refuses a value that a journal could not hold. what names the value in the error.
func CheckValue(what string, value json.RawMessage, ifInvalid protocol.Code) *protocol.Error {
	if err := protocol.CheckValue(what, value); err != nil {
		return protocol.AsError(err, protocol.CodeTooLarge)
	}
	if value != nil && !codec.Valid(value) {
		return protocol.Errorf(ifInvalid, "%s is not JSON", what)
	}
	return nil
}

// CheckResult is [CheckValue] for a tool's result.
func CheckResult(tool string, value json.RawMessage) *protocol.Error {
	return CheckValue("the result of "+tool, value, protocol.CodeInvalidResult)
}

// Storable returns err without any data that a journal could not hold.
func Storable(err *protocol.Error) *protocol.Error {
	if CheckResult("", err.Data) == nil {
		return err
	}
	bare := *err
	bare.Data = nil
	return &bare
}
