package linked

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/fermata/fermata/oauth"
	"github.com/fermata/fermata/protocol"
)

const (
	// pollStep is both the default interval of RFC 8628, and what slow_down adds to it.
	pollStep      = 5 * time.Second
	deviceLife    = 15 * time.Minute // if the issuer does not say
	deviceExpired = "the code expired before anyone entered it"
)

// A device is a link's request in the device flow.
type device struct {
	ID       string `json:"id"` // the id under which the device code is stored
	Terms    terms  `json:"terms"`
	URL      string `json:"url"`
	UserCode string `json:"userCode"`
	Interval int64  `json:"interval"`
	NextPoll int64  `json:"nextPoll"`
	Expires  int64  `json:"expires"`
}

// deviceLink returns a record's link with its device code, requesting a code if there is none. An issued code keeps its
// scopes, so a call that needs more asks again after the code is entered.
func (s *Site) deviceLink(ctx context.Context, seen *record, client *Client) (*protocol.Link, error) {
	a := s.accounts
	unlock, err := a.table.Bucket.Lock(ctx, seen.id()+"/device")
	if err != nil {
		return nil, err
	}
	defer unlock()
	r, err := a.read(ctx, seen.User, seen.Source)
	if err != nil {
		return nil, err
	}
	d := cmp.Or(r.openLink(seen.Link.ID), seen.Link).Device
	if d == nil || d.Terms.Binding != s.binding {
		if d, err = s.startDevice(ctx, seen, client); err != nil {
			return nil, err
		}
	}
	return &protocol.Link{
		ID: seen.Link.ID, Source: r.Source, Scopes: d.Terms.Asked, URL: d.URL, Host: hostOf(d.URL), UserCode: d.UserCode,
		Message: fmt.Sprintf("Link your %s account at %s with the code %s", r.Source, d.URL, d.UserCode),
	}, nil
}

func (s *Site) startDevice(ctx context.Context, r *record, client *Client) (*device, error) {
	t := r.Link.Terms
	code, err := client.StartDevice(ctx, t.Asked)
	if err != nil {
		return nil, client.checkRefusal(ctx, err)
	}
	interval := cmp.Or(code.Interval, pollStep)
	d := &device{
		ID: rand.Text(), Terms: t, UserCode: code.UserCode, URL: code.URL,
		Interval: interval.Milliseconds(), NextPoll: after(interval), Expires: after(cmp.Or(code.Life, deviceLife)),
	}
	return d, s.accounts.keep(ctx, r, &token{&grant{ID: d.ID}, protocol.Credentials{Token: code.Code}}, func(r *record) {
		r.dropDevice()
		r.Link.Device = d
	})
}

// pollDevice asks the issuer whether the code has been entered, if it is time to.
func (a *Accounts) pollDevice(ctx context.Context, user, source string) error {
	r, err := a.read(ctx, user, source)
	if err != nil || r.Link == nil || r.Link.Device == nil || r.Link.Device.NextPoll > now() {
		return err
	}
	d := r.Link.Device
	s, err := a.siteFor(ctx, user, source)
	if err != nil || s.binding != d.Terms.Binding {
		return nil //nolint:nilerr // Leave it to a process whose config matches.
	}
	t, failure := s.redeemDevice(ctx, r.secretKey(d.ID), d.Terms)
	if failure == nil {
		return a.keep(ctx, r, t, func(r *record) { r.accept(*t.grant) })
	}
	_, err = a.updateLink(ctx, r, func(r *record) error {
		if r.Link.Device == nil || r.Link.Device.ID != d.ID {
			return errUnchanged
		}
		r.postponeDevice(*d, failure)
		return nil
	})
	if oauth.ErrorCode(failure) == "" {
		err = errors.Join(err, failure)
	}
	return err
}

// postponeDevice sets the next poll, or ends the link if the issuer's answer is final.
func (r *record) postponeDevice(d device, answer error) {
	switch oauth.ErrorCode(answer) {
	case oauth.SlowDown:
		d.Interval += pollStep.Milliseconds()
		fallthrough
	case oauth.AuthorizationPending, "": // "" is an outage, so poll again too
		d.NextPoll = now() + d.Interval
		r.Link.Device = &d
	case oauth.AccessDenied:
		r.endLink("consent was denied")
	case oauth.ExpiredToken:
		r.endLink(deviceExpired)
	default:
		r.endLink(protocol.AsError(answer, "").Message)
	}
}

func (s *Site) redeemDevice(ctx context.Context, key string, t terms) (*token, error) {
	client, err := s.clientOf(ctx, t)
	if err != nil {
		return nil, err
	}
	code, err := s.accounts.options.Credentials.GetCredentials(ctx, key)
	if code == nil {
		return nil, cmp.Or(err, errors.New("the device code is missing from the credentials"))
	}
	credentials, err := client.PollDevice(ctx, code.Token)
	if err != nil {
		return nil, client.checkRefusal(ctx, err)
	}
	return s.newToken(ctx, t, credentials)
}
