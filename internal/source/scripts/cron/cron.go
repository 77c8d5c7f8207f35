// Package cron says when a schedule ticks. It reads no clock.
//
// A time of day that daylight saving skips comes as the clocks change, and one that it
// repeats comes once. A schedule for every hour keeps its pace through both.
package cron

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // a container may have no zone files

	gocron "github.com/netresearch/go-cron"
)

// With both a day of the month and a day of the week, either is enough, as in a crontab.
var parser = gocron.MustNewParser(gocron.SecondOptional | gocron.Minute | gocron.Hour | gocron.Dom | gocron.Month | gocron.Dow |
	gocron.Descriptor | gocron.DowOrDom | gocron.Extended).WithMaxSearchYears(50) // the rarest days are 40 years apart

// A Schedule is a cron line in a time zone.
type Schedule struct {
	line gocron.Schedule
	zone *time.Location
}

// Parse takes "" for UTC. Like that of [Zone], its error continues a sentence that begins with the key.
func Parse(line, timezone string) (Schedule, error) {
	zone, err := Zone(timezone)
	if err != nil {
		return Schedule{}, err
	}
	if strings.Contains(line, "TZ=") {
		return Schedule{}, errors.New("names a time zone; give that as timezone")
	}
	parsed, err := parser.Parse(strings.TrimSpace(line))
	if err != nil {
		return Schedule{}, fmt.Errorf(`is not a cron line (%w); write one such as "0 3 * * *" or "@every 10m"`, err)
	}
	if parsed.Next(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return Schedule{}, errors.New("names no day that exists, so it would never run")
	}
	return Schedule{parsed, zone}, nil
}

// Zone refuses the machine's own, on which nodes may disagree.
func Zone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	if err != nil || zone == time.Local {
		return nil, errors.New("is not a time zone; write one such as Europe/Zurich or UTC")
	}
	return zone, nil
}

// Next returns the first tick after a moment.
func (s Schedule) Next(after time.Time) (next time.Time) {
	const everyHour = 1<<24 - 1
	switch line := s.line.(type) {
	case gocron.ConstantDelaySchedule: // counted from a fixed moment, so that nodes and restarts agree
		next = after.Truncate(line.Delay).Add(line.Delay)
	case *gocron.SpecSchedule:
		if line.Hour&everyHour == everyHour {
			next = line.Next(after.In(s.zone))
		} else {
			next = s.nextByWallClock(after)
		}
	}
	return next
}

// nextByWallClock has the library count in UTC, since in a zone it gives a repeated time twice.
func (s Schedule) nextByWallClock(after time.Time) time.Time {
	for wall := s.line.Next(after.UTC().Add(s.offset(after))); !wall.IsZero(); wall = s.line.Next(wall) {
		if next := s.firstShowing(wall); next.After(after) {
			return next
		}
	}
	return time.Time{}
}

// firstShowing returns the first moment at which the zone's clocks show wall, or have passed it.
func (s Schedule) firstShowing(wall time.Time) time.Time {
	before := s.offset(wall.AddDate(0, 0, -1))
	moment := wall.Add(-before)
	if s.offset(moment) == before {
		return moment
	}
	change, _ := moment.In(s.zone).ZoneBounds()
	if moment = wall.Add(-s.offset(moment)); moment.Before(change) {
		return change
	}
	return moment
}

func (s Schedule) offset(at time.Time) time.Duration {
	_, seconds := at.In(s.zone).Zone()
	return time.Duration(seconds) * time.Second
}
