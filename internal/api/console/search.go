package console

import (
	"strings"
	"time"

	"github.com/fermata/fermata/protocol"
)

// unknownOutcome is offered in the status filter, although it is not a status of executions.
const unknownOutcome = string(protocol.CallUnknown)

var filters = []string{
	string(protocol.StatusRunning), string(protocol.StatusPaused), string(protocol.StatusSuccess), string(protocol.StatusError),
	string(protocol.StatusTimeout), string(protocol.StatusCancelled), unknownOutcome,
}

type executionsPage struct {
	*protocol.ExecutionPage
	Query, Since, Until, Status, User, Script string
	// ByStatus, Older and Newest are URLs. ByStatus has one for each of Filters.
	Filters       []string
	ByStatus      map[string]string
	Older, Newest string
}

func (v *view) executions() (err error) {
	page := executionsPage{
		Query: strings.TrimSpace(v.query("q")), Since: v.query("since"), Until: v.query("until"), Status: v.query("status"), User: strings.TrimSpace(v.query("user")),
		Script: v.query("script"), Filters: filters, ByStatus: map[string]string{"": v.hereWith("status", "")},
	}
	params := protocol.ListParams{Query: page.Query, Status: protocol.Status(page.Status), User: page.User, Script: page.Script, Cursor: v.query("cursor")}
	if page.Status == unknownOutcome {
		params.Status, params.OutcomeUnknown = "", true
	}
	if params.Since, err = v.startOfDay(page.Since, 0); err != nil {
		return err
	}
	if params.Until, err = v.startOfDay(page.Until, 1); err != nil {
		return err
	}
	if page.ExecutionPage, err = v.Engine.List(v.ctx(), v.client(), &params); err != nil {
		return err
	}
	for _, status := range filters {
		page.ByStatus[status] = v.hereWith("status", status)
	}
	if page.Older = v.nextPage(page.NextCursor); params.Cursor != "" {
		page.Newest = v.hereWith("cursor", "")
	}
	return v.show("executions", v.frame("executions", "Executions"), page)
}

// startOfDay returns the midnight daysLater after date, in the browser's time zone or else UTC. It is 0 for no date.
func (v *view) startOfDay(date string, daysLater int) (int64, error) {
	if date == "" {
		return 0, nil
	}
	zone, err := time.LoadLocation(v.query("zone"))
	if err != nil {
		zone = time.UTC
	}
	day, err := time.ParseInLocation(time.DateOnly, date, zone)
	if err != nil {
		return 0, invalid("%.40q is not a date", date).WithHint("Write it as in 2027-01-31.")
	}
	return day.AddDate(0, 0, daysLater).UnixMilli(), nil
}
