package intl

import (
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // a worker can read no files
)

// A zone is a time zone of the IANA database.
type zone struct {
	Name     string      // as the database spells it
	ID       string      // as resolvedOptions gives it
	ByOffset map[int]int // seconds east of UTC -> index in a locale's zoneNames
	Since    int         // the first year in which ByOffset holds

	once   sync.Once
	loaded *time.Location
}

// utc is the default zone, predefined so that most scripts never load the table of zones.
var utc = &zone{Name: "UTC", ID: "UTC"}

func zoneNamed(name string) *zone {
	return table[map[string]*zone]("zones")[strings.ToLower(name)]
}

func readZone(o *options) *zone {
	z := utc
	if name := o.get("timeZone"); name != nil && name.String() != utc.Name {
		if z = zoneNamed(name.String()); z == nil {
			panic(o.rangeError("Invalid time zone specified: %s", name))
		}
	}
	o.report("timeZone", z.ID)
	return z
}

func (z *zone) location() *time.Location {
	z.once.Do(func() { z.loaded = must(time.LoadLocation(z.Name)) })
	return z.loaded
}

// nameAt gives the zone's name in the style of a timeZoneName option.
func (z *zone) nameAt(t time.Time, o *options, style string) string {
	_, offset := t.Zone()
	listed := zoneNamed(z.Name)
	index, known := listed.ByOffset[offset]
	if !known || t.Year() < listed.Since && z.ID != utc.ID {
		panic(o.rangeError("The name of the time zone %s in %d is not supported; format the date without it", z.Name, t.Year()))
	}
	return table[[]map[string]string](o.locale.folder + "zoneNames")[index][style]
}
