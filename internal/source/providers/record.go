package providers

import (
	"fmt"
	"slices"
	"time"

	"github.com/fermata/fermata/protocol"
)

const (
	// window is about how many of its latest samples a mean reflects.
	window = 20
	// maxUserWeight is the most samples that one user counts for when users' means are merged.
	maxUserWeight = 10
	ownerShare    = 0.1 // the weight of an owner's feedback on its own agent
	maxRaters     = 50  // only the most recent raters are kept
	maxLatencyMs  = 60_000

	outagesInARow = 5
	failingBelow  = 0.4 // the success rate below which a user with a full window counts as failing

	firstQuarantine, longestQuarantine = time.Minute, time.Hour
)

// A record is an agent's track record, as it is stored. Statistics are kept per user, so that no user can outweigh the
// others, whether by feedback or by calls that are bound to fail.
type record struct {
	Calls       int         `json:"calls"`
	Feedbacks   int         `json:"feedbacks"`
	SelfRatings int         `json:"selfRatings"`
	Outages     int         `json:"outages"` // in a row
	Users       []userStats `json:"testimonies"`

	Quarantine string `json:"quarantine,omitempty"` // the reason, which is kept after the quarantine expires
	Since      int64  `json:"since,omitzero"`
	Until      int64  `json:"until,omitzero"`
}

type rater struct {
	User  string `json:"user"`
	Owner bool   `json:"owner,omitzero"`
	Admin bool   `json:"admin,omitzero"`
}

// userStats are one user's experience of an agent.
type userStats struct {
	Rater rater `json:"witness"`
	// Measured from the user's calls through Fermata.
	Success mean `json:"success,omitzero"`
	Latency mean `json:"latency,omitzero"`
	// Reported by the user, about calls made directly to the agent.
	SaidSuccess mean `json:"saidSuccess,omitzero"`
	SaidLatency mean `json:"saidLatency,omitzero"`
	Rating      mean `json:"rating,omitzero"`
}

// A mean is a moving average, so that an agent can recover from old failures.
type mean struct {
	Value  float64 `json:"value"`
	Weight float64 `json:"weight"`
}

func (m *mean) add(sample float64) {
	m.Weight = min(m.Weight+1, window)
	m.Value += (sample - m.Value) / m.Weight
}

// merge adds one user's mean. share scales its weight, not its value.
func (m *mean) merge(user mean, share float64) {
	if weight := share * min(user.Weight, maxUserWeight); weight > 0 {
		m.Weight += weight
		m.Value += (user.Value - m.Value) * weight / m.Weight
	}
}

// score is from -1 to 1, and near 0 while there are few samples.
func (m mean) score() float64 { return (2*m.Value - 1) * m.Weight / (m.Weight + 2) }

func (r *record) statsOf(who rater) *userStats {
	var user userStats
	if i := slices.IndexFunc(r.Users, func(user userStats) bool { return user.Rater.User == who.User }); i >= 0 {
		user = r.Users[i]
		r.Users = slices.Delete(r.Users, i, i+1)
	} else if len(r.Users) == maxRaters {
		r.Users = slices.Delete(r.Users, 0, 1)
	}
	user.Rater = who
	r.Users = append(r.Users, user)
	return &r.Users[len(r.Users)-1]
}

func (r *record) rate(who rater, feedback Feedback) {
	user := r.statsOf(who)
	user.SaidSuccess.add(oneIf(feedback.Success))
	user.SaidLatency.add(min(feedback.LatencyMs, maxLatencyMs))
	user.Rating.add(feedback.Rating)
	if r.Feedbacks++; who.Owner {
		r.SelfRatings++
	}
}

// An outcome is the result of one call that Fermata made to an agent.
type outcome struct {
	who            rater
	at             time.Time
	took           time.Duration
	failed, outage bool
}

func (o outcome) addTo(r *record) {
	user := r.statsOf(o.who)
	user.Success.add(oneIf(!o.failed))
	if r.Calls++; o.outage {
		r.Outages++
	} else {
		r.Outages = 0
		user.Latency.add(min(float64(o.took.Microseconds())/1000, maxLatencyMs))
	}
	switch fault, now := r.fault(), o.at.UnixMilli(); {
	case fault == "":
		r.endQuarantine()
	case o.failed && now >= r.Until:
		term := min(max(2*(r.Until-r.Since), firstQuarantine.Milliseconds()), longestQuarantine.Milliseconds())
		r.Quarantine, r.Since, r.Until = fault, now, now+term
	}
}

// endQuarantine keeps the failures that led to it, so the next failure may bring it back.
func (r *record) endQuarantine() { r.Quarantine, r.Since, r.Until = "", 0, 0 }

// fault says why the agent belongs in quarantine, if it does. One caller can make its own calls fail,
// so it takes two failing users or an admin, and they must outnumber the users whose calls succeed.
func (r *record) fault() string {
	if r.Outages >= outagesInARow {
		return fmt.Sprintf("%d calls in a row did not reach it", r.Outages)
	}
	failing, succeeding, byAdmin := 0, 0, false
	for i := range r.Users {
		switch user := &r.Users[i]; {
		case user.Success.Value >= failingBelow:
			succeeding++
		case user.Success.Weight == window:
			failing, byAdmin = failing+1, byAdmin || user.Rater.Admin
		}
	}
	if failing > succeeding && (failing > 1 || byAdmin) {
		return "most of its recent calls failed"
	}
	return ""
}

// A summary merges the statistics of all users.
type summary struct{ success, latency, rating mean }

func (r *record) summary() (s summary) {
	for i := range r.Users {
		user, share := &r.Users[i], 1.0
		if user.Rater.Owner {
			share = ownerShare
		}
		s.success.merge(user.Success, 1)
		s.latency.merge(user.Latency, 1)
		s.success.merge(user.SaidSuccess, share)
		s.latency.merge(user.SaidLatency, share)
		s.rating.merge(user.Rating, share)
	}
	return s
}

// merit is what the record adds to a search's score. A bad one is worse than none.
func (s summary) merit() float64 {
	const successWeight, ratingWeight, speedWeight = 0.14, 0.09, 0.03
	return successWeight*s.success.score() + ratingWeight*s.rating.score() + speedWeight*s.speed()*max(s.success.score(), 0)
}

// speed is 1 for an instant answer, and a half for one that takes two seconds.
func (s summary) speed() float64 { return 2000 / (2000 + s.latency.Value) }

func (r *record) health(now time.Time) protocol.ProviderHealth {
	s := r.summary()
	h := protocol.ProviderHealth{
		Calls: r.Calls, Feedbacks: r.Feedbacks, SelfRatings: r.SelfRatings,
		SuccessRate: s.success.Value, LatencyMs: s.latency.Value, Rating: s.rating.Value,
		Score: 0.2 + 0.4*s.success.Value + 0.3*s.rating.Value + 0.1*(1-min(s.latency.Value/10_000, 1)),
	}
	if now.UnixMilli() < r.Until {
		h.Quarantine, h.QuarantinedAt, h.QuarantinedUntil = r.Quarantine, r.Since, r.Until
	}
	return h
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
