package plan

import (
	"fmt"
	"slices"
	"time"
)

// Window is the times at which a node may begin to patch itself.
type Window struct {
	// Days are those on which it opens.
	Days []time.Weekday `json:"days"`
	// Opens and Closes are times on the clock, counted from the midnight that begins such a day. Closes may be on the next.
	Opens  time.Duration `json:"opens"`
	Closes time.Duration `json:"closes"`
	// Zone is a name in the time zone database.
	Zone string `json:"zone"`
}

// At returns when the window that is open at a moment has opened, and when it closes. Both are zero if it is shut.
func (w Window) At(now time.Time) (opened, closes time.Time, err error) {
	zone, err := time.LoadLocation(w.Zone)
	if err != nil {
		return opened, closes, fmt.Errorf("the time zone of maintenance.window is not in this machine's tzdata: %w", err)
	}
	year, month, today := now.In(zone).Date()
	for _, day := range []int{today, today - 1} {
		clock := func(d time.Duration) time.Time { return time.Date(year, month, day, 0, int(d.Minutes()), 0, 0, zone) }
		if slices.Contains(w.Days, clock(12*time.Hour).Weekday()) && !now.Before(clock(w.Opens)) && now.Before(clock(w.Closes)) {
			return clock(w.Opens), clock(w.Closes), nil
		}
	}
	return opened, closes, nil
}
