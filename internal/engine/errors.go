package engine

import (
	"time"

	"github.com/fermata/fermata/protocol"
)

var (
	errNoPlanner = protocol.Errorf(protocol.CodeConflict, "no running process can look ahead in the execution").
			WithHint("Ask a server that has its sources, or answer its callbacks one by one.")
	errBusy = protocol.Errorf(protocol.CodeBusy, "the server is too busy to start another of this user's scripts").
		WithHint("Nothing was run. Try again shortly.")
	errOtherSession = protocol.Errorf(protocol.CodeForbidden, "the execution belongs to another session").
			WithHint("Resume it with the token of the client that started it.")
	errCancelled = protocol.Errorf(protocol.CodeCancelled, "the execution was cancelled")
	errWithdrawn = protocol.Errorf(protocol.CodeCancelled, "the call was withdrawn, as nothing waits for it any more")

	errNeverSettles = protocol.Errorf(protocol.CodeNeverSettles, "the script waits for a promise, but nothing is left that could settle it").
			WithHint("Look for a new Promise(...) whose resolve is never called.")
	errJournalLimit = protocol.Errorf(protocol.CodeJournalLimit, "the script's calls and results passed the limit of %d MiB", maxJournalBytes>>20).
			WithHint("Fetch less, or split the work across several scripts.")
	errServerMemory = protocol.Errorf(protocol.CodeMemoryLimit, "this user's scripts hold more of the server's memory than it can spare").
			WithHint("Make fewer large calls at once, or raise limits.totalMemory. Continue from the completed calls with resumeFromState.")
	errNotPausable = protocol.Errorf(protocol.CodeServiceNotProvided, "nobody is connected to answer, and the execution may not pause").
			WithHint("Leave out pausable: false, or answer callbacks over WebSocket or stdio.")
	errBeyondScope = protocol.Errorf(protocol.CodeBlocked, "an agent's script has no atp.cache or atp.results, as those hold what other tools returned").
			WithHint("Return what you need to keep.")
)

// timedOut returns the timeout error. Its hint is advice, followed by whether a longer timeout is allowed.
func (x *execution) timedOut(advice string) *protocol.Error {
	failure, ceiling := protocol.Errorf(protocol.CodeTimeout, "the script used up its time limit of %v", x.Timeout()), x.limits().MaxTimeout
	if x.Timeout() < ceiling.Truncate(time.Millisecond) {
		return failure.WithHint("%s Or ask for a longer timeout, of up to %v. Time in atp.sleep(ms) is free.", advice, ceiling)
	}
	return failure.WithHint("%s No script gets more than %v here (limits.maxTimeout), so split the work across several. Time in atp.sleep(ms) is free.", advice, ceiling)
}

func sleepsTooLong(limit time.Duration) *protocol.Error {
	return protocol.Errorf(protocol.CodeInvalidArguments, "atp.sleep waits for at most %v", limit).
		WithHint("It takes a number of milliseconds, not a date. Sleep several times, or raise limits.pause.")
}

// unapproved is the error for a call whose approval callback failed, or had no handler.
func unapproved(tool string, cause *protocol.Error) *protocol.Error {
	err := protocol.Errorf(protocol.CodeCallbackFailed, "%s was not approved: %s", tool, cause.Message)
	if cause.Code == protocol.CodeServiceNotProvided {
		err.Code = cause.Code
	}
	return err
}

func denied(tool, reason string) *protocol.Error {
	err := protocol.Errorf(protocol.CodeApprovalDenied, "%s was denied", tool).
		WithHint("It was not run. Do not try again unless the person asks for it.")
	if reason != "" {
		err.Message += ": " + reason
	}
	return err
}

func notLinked(tool, source, reason string) *protocol.Error {
	return protocol.Errorf(protocol.CodeNotLinked, "%s needs your account at %s, which was not linked: %s", tool, source, reason).
		WithHint("It was not run. The person can link the account with `fermata link %s`.", source)
}
