package oauth

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/oauth2"

	"github.com/fermata/fermata/internal/auth/oauthutil"
	"github.com/fermata/fermata/internal/outbound"
)

const maxRedirects = 5

// httpClient follows only redirects that keep the method and the origin, so that no secret goes elsewhere.
func (c *Client) httpClient() *http.Client {
	return &http.Client{
		Timeout:   oauthutil.Timeout,
		Transport: standardReplies{cmp.Or(cmp.Or(c.HTTP, http.DefaultClient).Transport, http.DefaultTransport), c.quirks().tokenField},
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			if len(via) > maxRedirects || next.Method != via[0].Method || !outbound.SameOrigin(next.URL, via[0].URL) {
				return http.ErrUseLastResponse
			}
			return nil
		},
	}
}

// standardReplies asks for JSON, and corrects the replies that package oauth2 would reject: JSON
// that is labelled text/plain, an expires_in that is no integer, and a token inside another object.
type standardReplies struct {
	next       http.RoundTripper
	tokenField string
}

func (s standardReplies) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Accept", "application/json")
	request.Header.Set("User-Agent", "fermata")
	response, err := s.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, oauthutil.MaxReplyBytes))
	if err != nil {
		return nil, err
	}
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	if nested := gjson.GetBytes(body, s.tokenField); s.tokenField != "" && nested.Get("access_token").Exists() {
		body = []byte(nested.Raw)
	}
	if life := gjson.GetBytes(body, "expires_in"); life.Exists() {
		body = slices.Concat(body[:life.Index], fmt.Appendf(nil, "%d", seconds(life)/time.Second), body[life.Index+len(life.Raw):])
	}
	response.Request = request
	response.Header.Set("Content-Type", "application/json")
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return response, nil
}

// seconds reads a number, which some issuers give as a string.
func seconds(field gjson.Result) time.Duration {
	const century = 100 * 365 * 24 * 3600
	return time.Duration(max(0, min(field.Int(), century))) * time.Second
}

// A request is an HTTP request to an issuer that package oauth2 has no function for.
type request struct{ method, authorization, contentType, body string }

// postForm sends a form with the client's credentials.
func (c *Client) postForm(ctx context.Context, endpoint string, form url.Values) (gjson.Result, error) {
	basic, err := c.authenticate(endpoint, form)
	if err != nil {
		return gjson.Result{}, err
	}
	r := request{method: http.MethodPost, contentType: "application/x-www-form-urlencoded", body: form.Encode()}
	if basic {
		r.authorization = "Basic " + c.basic()
	}
	return c.send(ctx, endpoint, r, secretsIn(form)...)
}

// send makes a request and returns the JSON reply. An error reply becomes an error, with the secrets redacted.
func (c *Client) send(ctx context.Context, endpoint string, r request, secrets ...string) (none gjson.Result, _ error) {
	sent, err := http.NewRequestWithContext(ctx, r.method, endpoint, strings.NewReader(r.body))
	if err != nil {
		return none, c.unavailable(err, secrets)
	}
	for name, value := range map[string]string{"Authorization": r.authorization, "Content-Type": r.contentType} {
		if value != "" {
			sent.Header.Set(name, value)
		}
	}
	response, err := c.httpClient().Do(sent)
	if err != nil {
		return none, c.unavailable(err, secrets)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body) // it is in memory already
	reply := gjson.ParseBytes(body)
	if code := reply.Get("error").Str; code != "" || response.StatusCode/100 != 2 { // GitHub and Slack refuse with 200
		return none, c.refusal(&oauth2.RetrieveError{Response: response, ErrorCode: code, ErrorDescription: reply.Get("error_description").Str}, secrets)
	}
	return reply, nil
}
