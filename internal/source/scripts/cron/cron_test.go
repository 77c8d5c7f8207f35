package cron

import (
	"strings"
	"testing"
	"time"
)

func TestNext(t *testing.T) {
	for _, test := range []struct{ name, line, zone, after, want string }{
		{"UTC by default", "0 3 * * *", "", "2027-01-04T03:00:00Z", "01-05 03:00 Z, 01-06 03:00 Z"},
		{"skipped, east", "30 2 * * *", "Europe/Zurich", "2027-03-27T12:00:00Z", "03-28 03:00 +02, 03-29 02:30 +02"},
		{"skipped, west", "30 2 * * *", "America/New_York", "2027-03-13T12:00:00Z", "03-14 03:00 -04, 03-15 02:30 -04"},
		{"skipped after another", "30 1,2 * * *", "America/New_York", "2027-03-13T12:00:00Z", "03-14 01:30 -05, 03-14 03:00 -04, 03-15 01:30 -04"},
		{"all that are skipped make one", "*/20 2 * * *", "Europe/Zurich", "2027-03-27T12:00:00Z", "03-28 03:00 +02, 03-29 02:00 +02"},
		{"skipped midnight", "@daily", "America/Havana", "2027-03-13T12:00:00Z", "03-14 01:00 -04, 03-15 00:00 -04"},
		{"skipped half hour", "15 2 * * *", "Australia/Lord_Howe", "2027-10-02T00:00:00Z", "10-03 02:30 +11, 10-04 02:15 +11"},
		{"repeated, east", "0,30 2 * * *", "Europe/Zurich", "2027-10-30T12:00:00Z", "10-31 02:00 +02, 10-31 02:30 +02, 11-01 02:00 +01"},
		{"repeated, west", "30 1 * * *", "America/New_York", "2027-11-06T12:00:00Z", "11-07 01:30 -04, 11-08 01:30 -05"},
		{"asked during the repeat", "30 2 * * *", "Europe/Zurich", "2027-10-31T01:10:00Z", "11-01 02:30 +01"},
		{"hourly keeps its pace", "30 * * * *", "Europe/Zurich", "2027-10-31T00:00:00Z", "10-31 02:30 +02, 10-31 02:30 +01, 10-31 03:30 +01"},
		{"hourly in a zone of half hours", "0 * * * *", "Asia/Kolkata", "2027-01-04T00:00:00Z", "01-04 06:00 +05"},
		{"every", "@every 10m", "", "2027-01-04T00:07:00Z", "01-04 00:10 Z, 01-04 00:20 Z"},
		{"either day", "0 0 13 * FRI", "", "2027-01-04T00:00:00Z", "01-08 00:00 Z, 01-13 00:00 Z"},
		{"Sunday as 7", "0 0 * * 7", "", "2027-01-04T00:00:00Z", "01-10 00:00 Z"},
		{"past a century", "0 0 29 2 *", "", "2096-03-01T00:00:00Z", "02-29 00:00 Z"},
	} {
		t.Run(test.name, func(t *testing.T) {
			schedule, err := Parse(test.line, test.zone)
			if err != nil {
				t.Fatal(err)
			}
			at, _ := time.Parse(time.RFC3339, test.after)
			var got []string
			for range strings.SplitSeq(test.want, ",") {
				at = schedule.Next(at)
				got = append(got, at.In(schedule.zone).Format("01-02 15:04 Z07"))
			}
			if got := strings.Join(got, ", "); got != test.want {
				t.Errorf("ticks = %s, want %s", got, test.want)
			}
		})
	}
}

func TestMistakes(t *testing.T) {
	for _, test := range []struct{ line, zone, want string }{
		{"0 25 * * *", "", "not a cron line"},
		{"0 3 * *", "", "not a cron line"},
		{"@every 10", "", "not a cron line"},
		{"@every 1ms", "", "not a cron line"},
		{"@every 0s", "", "not a cron line"},
		{"0 0 30 2 *", "", "never run"},
		{"@manual", "", "never run"},
		{"CRON_TZ=UTC 0 3 * * *", "", "give that as timezone"},
		{"0 3 * * *", "Europe/Zürich", "not a time zone"},
		{"0 3 * * *", "Local", "not a time zone"},
	} {
		if _, err := Parse(test.line, test.zone); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%q in %q: %v, want %q", test.line, test.zone, err, test.want)
		}
	}
}
