// Package cron computes when a schedule ticks. It reads no clock.
//
// A time that daylight saving skips ticks when the clocks change, and a repeated time ticks once. A schedule that runs in
// every hour keeps its interval through both changes.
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
	gocron.Descriptor | gocron.DowOrDom | gocron.Extended).WithMaxSearchYears(50) // February 29 on a given weekday can be 40 years away

// A Schedule is a cron line in a time zone.
type Schedule struct {
	line gocron.Schedule
	zone *time.Location
}

// Parse parses a cron line. An empty timezone is UTC. Its errors, like [Zone]'s, are worded to follow a config key's name.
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

// Zone loads a time zone. It rejects "Local", which may differ between nodes.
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

// nextByWallClock runs the library on wall-clock times written as UTC. Given a zone, it would tick twice at a repeated time.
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
