package hooks

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/fermata/fermata/protocol"
)

const gitHubSignature = "X-Hub-Signature-256"

var (
	errUnsigned = protocol.Errorf(protocol.CodeUnauthenticated, "the delivery is not signed").
			WithHint("Send webhook-id, webhook-timestamp and webhook-signature, as Standard Webhooks specifies, or GitHub's " + gitHubSignature + ".")
	errSignature = protocol.Errorf(protocol.CodeUnauthenticated, "the delivery's signature is wrong").
			WithHint("Check that the sender has the hook's secret, and that nothing on the way changes the body.")
)

// A scheme checks a signature, and returns the id that a redelivery will have too.
type scheme func(secret string, header http.Header, body []byte) (id string, err error)

// schemeOf returns nil for a request with no signature.
func schemeOf(header http.Header) scheme {
	switch {
	case header.Get(standard.HeaderWebhookSignature) != "":
		return verifyStandard
	case header.Get(gitHubSignature) != "":
		return verifyGitHub
	}
	return nil
}

// verifyStandard checks a Standard Webhooks signature. The secret is decoded if it is base64, and otherwise used as it is.
func verifyStandard(secret string, header http.Header, body []byte) (id string, err error) {
	verifier, err := standard.NewWebhook(secret)
	if err != nil {
		verifier, _ = standard.NewWebhookRaw([]byte(secret)) // it never fails
	}
	switch err := verifier.Verify(body, header); {
	case errors.Is(err, standard.ErrMessageTooOld), errors.Is(err, standard.ErrMessageTooNew):
		return "", protocol.Errorf(protocol.CodeUnauthenticated, "the delivery's webhook-timestamp is more than five minutes from this server's time").
			WithHint("It is in seconds. Sign each attempt anew, and check both clocks.")
	case errors.Is(err, standard.ErrNoMatchingSignature):
		return "", errSignature
	case err != nil:
		return "", errUnsigned
	}
	return header.Get(standard.HeaderWebhookID), nil
}

func verifyGitHub(secret string, header http.Header, body []byte) (id string, err error) {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(body)
	signature := fmt.Sprintf("sha256=%x", mac.Sum(nil))
	if !hmac.Equal([]byte(signature), []byte(header.Get(gitHubSignature))) {
		return "", errSignature
	}
	return cmp.Or(header.Get("X-GitHub-Delivery"), signature), nil
}
