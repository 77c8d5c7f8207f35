package intl

import (
	"cmp"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dop251/goja"
)

// A dateTable holds a pattern for every combination of options, keyed by their values in order.
type dateTable struct {
	Days      map[string]string // weekday, year, month, day
	Joins     map[string]string // the same keys: how that {day} goes with a {clock}
	Clocks    map[string]string // weekday, hour, minute, second, timeZoneName, hourCycle
	Styles    map[string]string // dateStyle, timeStyle, hourCycle
	Lists     [][]string        // of months, weekdays, hours and day periods
	HourCycle string
	Decimal   string
}

// A DateMethod says which fields a method needs, and which it shows if the options name none of those.
type DateMethod struct{ needsDay, needsClock, showsDay, showsClock bool }

// The methods that format a date.
var (
	ToLocaleString     = DateMethod{needsDay: true, needsClock: true, showsDay: true, showsClock: true}
	ToLocaleDateString = DateMethod{needsDay: true, showsDay: true}
	ToLocaleTimeString = DateMethod{needsClock: true, showsClock: true}
	dateTimeFormat     = DateMethod{needsDay: true, needsClock: true, showsDay: true}
)

const (
	numeric   = "numeric"
	twoDigits = "2-digit"
	maxTime   = 8.64e15
)

// dateFields are the options that choose a pattern.
type dateFields struct {
	weekday, year, month, day  string
	hour, minute, second, zone string
	fraction                   int
	dateStyle, timeStyle       string
}

type dateFormat struct {
	options *options
	table   *dateTable
	zone    *zone
	pattern string
}

func buildDateTimeFormat(self instance, o *options, now func() int64) {
	f := newDateFormat(o, dateTimeFormat)
	format := func(call goja.FunctionCall) parts {
		if goja.IsUndefined(call.Argument(0)) {
			return f.format(now())
		}
		ms := call.Argument(0).ToFloat()
		if math.IsNaN(ms) || math.Abs(ms) > maxTime {
			panic(o.rangeError("Invalid time value"))
		}
		return f.format(int64(ms))
	}
	self.method("format", func(call goja.FunctionCall) any { return dateText(format(call)) })
	self.method("formatToParts", func(call goja.FunctionCall) any { return format(call).array(o.vm) })
	self.lacks("formatRange", "formatRangeToParts")
}

// Format runs the method on a valid date, given in milliseconds since the epoch.
func (m DateMethod) Format(vm *goja.Runtime, ms int64, locales, settings goja.Value) string {
	return dateText(newDateFormat(readOptions(vm, locales, settings), m).format(ms))
}

// dateText has a plain space where the parts have a narrow one, as in V8.
func dateText(p parts) string { return strings.ReplaceAll(p.String(), "\u202f", " ") }

func newDateFormat(o *options, method DateMethod) *dateFormat {
	o.settle("calendar", "gregory")
	o.settle("numberingSystem", "latn")
	o.refuse("era", "dayPeriod")
	f := &dateFormat{options: o, table: table[*dateTable](o.locale.folder + "dates"), zone: readZone(o)}
	fields := readDateFields(o)
	if fields.dateStyle == "" && fields.timeStyle == "" {
		fields.addDefaults(method)
	} else {
		fields.checkStyles(o, method)
	}
	cycle := f.readHourCycle(fields.hour != "" || fields.timeStyle != "")
	fields.report(o)
	f.pattern = f.table.pattern(fields, cycle)
	return f
}

func readDateFields(o *options) dateFields {
	digits := func(name string) string { return o.choice(name, "", numeric, twoDigits) }
	style := func(name string) string { return o.choice(name, "", "full", "long", "medium", "short") }
	fields := dateFields{
		weekday: o.choice("weekday", "", "long", "short", "narrow"),
		year:    digits("year"), day: digits("day"),
		month: o.choice("month", "", numeric, twoDigits, "long", "short", "narrow"),
		hour:  digits("hour"), minute: digits("minute"), second: digits("second"),
		fraction:  max(o.number("fractionalSecondDigits", 1, 3), 0),
		zone:      o.choice("timeZoneName", "", "short", "long", "shortOffset", "longOffset"),
		dateStyle: style("dateStyle"), timeStyle: style("timeStyle"),
	}
	if fields.fraction > 0 && fields.second == "" {
		panic(o.rangeError("The option fractionalSecondDigits is supported only together with second"))
	}
	return fields
}

func (d *dateFields) hasDate() bool  { return d.year != "" || d.month != "" || d.day != "" }
func (d *dateFields) hasClock() bool { return d.hour != "" || d.minute != "" || d.second != "" }

func (d *dateFields) addDefaults(method DateMethod) {
	if method.needsDay && (d.hasDate() || d.weekday != "") || method.needsClock && d.hasClock() {
		return
	}
	if method.showsDay {
		d.year, d.month, d.day = numeric, numeric, numeric
	}
	if method.showsClock {
		d.hour, d.minute, d.second = numeric, numeric, numeric
	}
}

func (d *dateFields) checkStyles(o *options, method DateMethod) {
	switch {
	case *d != dateFields{dateStyle: d.dateStyle, timeStyle: d.timeStyle}:
		panic(o.vm.NewTypeError("dateStyle and timeStyle cannot be used with options such as year, hour or timeZoneName"))
	case d.dateStyle != "" && !method.needsDay:
		panic(o.vm.NewTypeError("Invalid option : dateStyle"))
	case d.timeStyle != "" && !method.needsClock:
		panic(o.vm.NewTypeError("Invalid option : timeStyle"))
	}
}

func (d *dateFields) report(o *options) {
	for _, field := range [][2]string{
		{"weekday", d.weekday}, {"year", d.year}, {"month", d.month}, {"day", d.day},
		{"hour", d.hour}, {"minute", d.minute}, {"second", d.second}, {"timeZoneName", d.zone},
		{"dateStyle", d.dateStyle}, {"timeStyle", d.timeStyle},
	} {
		if field[1] != "" {
			o.report(field[0], field[1])
		}
	}
	if d.fraction > 0 {
		o.report("fractionalSecondDigits", d.fraction)
	}
}

// readHourCycle returns "" if the script leaves the choice to the locale, or no hour is shown.
func (f *dateFormat) readHourCycle(showsHour bool) string {
	o := f.options
	cycle := o.choice("hourCycle", "", "h11", "h12", "h23", "h24")
	switch {
	case !showsHour:
		return ""
	case o.get("hour12") == nil:
	case !o.flag("hour12"):
		cycle = "h23"
	case o.locale.language == "ja":
		cycle = "h11"
	default:
		cycle = "h12"
	}
	resolved := cmp.Or(cycle, f.table.HourCycle)
	o.report("hourCycle", resolved)
	o.report("hour12", resolved == "h11" || resolved == "h12")
	return cycle
}

func (t *dateTable) pattern(d dateFields, cycle string) string {
	key := func(values ...string) string { return strings.Join(values, ",") }
	if d.dateStyle != "" || d.timeStyle != "" {
		return t.Styles[key(d.dateStyle, d.timeStyle, cycle)]
	}
	day := key(d.weekday, d.year, d.month, d.day)
	var pattern string
	switch {
	case !d.hasClock() && d.zone == "":
		return t.Days[day]
	case !d.hasDate() && (d.weekday == "" || d.fraction == 0):
		pattern = t.Clocks[key(d.weekday, d.hour, d.minute, d.second, d.zone, cycle)]
	default:
		pattern = strings.Replace(t.Joins[day], "{day}", t.Days[day], 1)
		pattern = strings.Replace(pattern, "{clock}", t.Clocks[key("", d.hour, d.minute, d.second, d.zone, cycle)], 1)
	}
	if d.fraction > 0 {
		at := strings.Index(pattern, "{second:") + len("{second:2}")
		pattern = pattern[:at] + t.Decimal + "{fractionalSecond:" + strconv.Itoa(d.fraction) + "}" + pattern[at:]
	}
	return pattern
}

func (f *dateFormat) format(ms int64) parts {
	t := time.UnixMilli(ms).In(f.zone.location())
	all := make(parts, 0, 16)
	all.expand(f.pattern, func(kind, argument string) { all.add(kind, f.field(t, kind, argument)) })
	return all
}

// field writes one field of a pattern. Its argument is the index of a list, a width, or the style of a zone's name.
func (f *dateFormat) field(t time.Time, kind, argument string) string {
	n, _ := strconv.Atoi(argument)
	switch kind {
	case "weekday":
		return f.table.Lists[n][t.Weekday()]
	case "month":
		return f.table.Lists[n][t.Month()-1]
	case "hour", "dayPeriod":
		return f.table.Lists[n][t.Hour()]
	case "year":
		year := max(t.Year(), 1-t.Year()) // the year 0 is 1 BC
		if n == 2 {
			return padded(year%100, 2)
		}
		return strconv.Itoa(year)
	case "day":
		return padded(t.Day(), n)
	case "minute":
		return padded(t.Minute(), n)
	case "second":
		return padded(t.Second(), n)
	case "fractionalSecond":
		return padded(t.Nanosecond()/1e6, 3)[:n]
	}
	return f.zone.nameAt(t, f.options, argument)
}

func padded(n, width int) string {
	digits := strconv.Itoa(n)
	return zeros(width-len(digits)) + digits
}
