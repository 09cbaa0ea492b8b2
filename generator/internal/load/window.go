package load

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const day = 24 * time.Hour

// windowForm has the days, the hours and minutes of two times, and the zone.
var windowForm = regexp.MustCompile(`^\s*([^0-9]*?)\s*([0-9]{1,2}):([0-5][0-9])\s*[-–]\s*([0-9]{1,2}):([0-5][0-9])(?:\s+(\S+))?\s*$`)

func (l *loader) window(v *spec.Value, offline bool) *plan.Window {
	if !given(v) {
		return nil
	}
	const remedy = "write it as Sat,Sun 02:00-05:00 Europe/Berlin, or Mon-Fri 22:00-04:00; the days and the zone may be left out"
	parts := windowForm.FindStringSubmatch(v.Text)
	if parts == nil {
		l.Error(v.Pos, quote(v.Text)+" is not a window", remedy)
		return nil
	}
	clock := func(hours, minutes string) time.Duration {
		h, _ := strconv.Atoi(hours) // the pattern admits only short numbers
		m, _ := strconv.Atoi(minutes)
		return time.Duration(h)*time.Hour + time.Duration(m)*time.Minute
	}
	zone, unknownZone := time.LoadLocation(parts[6])
	w := &plan.Window{Days: weekdays(parts[1]), Opens: clock(parts[2], parts[3]), Closes: clock(parts[4], parts[5])}
	switch {
	case w.Days == nil:
		l.Error(v.Pos, quote(parts[1])+" are not days of the week", remedy)
	case w.Opens >= day || w.Closes > day || w.Opens == w.Closes:
		l.Error(v.Pos, "the window needs two different times of day", "write them from 00:00 to 24:00")
	case unknownZone != nil || zone == time.Local:
		l.Error(v.Pos, quote(parts[6])+" is not a time zone", "write one such as Europe/Berlin or UTC")
	case offline:
		l.Error(v.Pos, "with artifacts.offline, nodes ask nobody for updates", "remove the window, and reimage the machines from newer images")
	default:
		if w.Zone = zone.String(); w.Closes < w.Opens {
			w.Closes += day
		}
		return w
	}
	return nil
}

// weekdays reads days and ranges of them, and takes no text for every day. It returns nil if they are wrong.
func weekdays(text string) (days []time.Weekday) {
	if text == "" || strings.EqualFold(text, "daily") {
		text = "Sun-Sat"
	}
	named := func(name string) time.Weekday {
		name = strings.ToLower(strings.TrimSpace(name))
		for d := time.Sunday; d <= time.Saturday; d++ {
			if len(name) >= 3 && strings.HasPrefix(strings.ToLower(d.String()), name) {
				return d
			}
		}
		return -1
	}
	for item := range strings.SplitSeq(strings.ReplaceAll(text, "–", "-"), ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, last := named(from), named(to)
		if first < 0 || last < 0 {
			return nil
		}
		for days = append(days, last); first != last; first = (first + 1) % 7 {
			days = append(days, first)
		}
	}
	slices.Sort(days)
	return slices.Compact(days)
}
