package approver

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// TestWhenClonesAreForgotten looks once a minute at three clones whose forgetAfter is ten.
func TestWhenClonesAreForgotten(t *testing.T) {
	type silence struct{ from, until int }
	const ever = 1000
	for name, row := range map[string]struct {
		silent map[string][]silence
		// worker says whether a declared worker is heard throughout.
		worker bool
		want   []string
	}{
		"one is gone":                   {silent: map[string][]silence{"b": {{5, ever}}}, want: []string{"b at 15"}},
		"one is cut off for a moment":   {silent: map[string][]silence{"b": {{5, 14}}}},
		"and again and again":           {silent: map[string][]silence{"b": {{5, 14}, {15, 24}, {25, 34}}}},
		"all go, and a worker is heard": {silent: map[string][]silence{"a": {{5, ever}}, "b": {{5, ever}}, "c": {{5, ever}}}, worker: true, want: []string{"a at 15", "b at 15", "c at 15"}},
		"all go, and none is heard":     {silent: map[string][]silence{"a": {{5, ever}}, "b": {{5, ever}}, "c": {{5, ever}}}, want: []string{"a at 15", "b at 26", "c at 37"}},
		"after a long cut, the first to return does not doom the rest": {
			silent: map[string][]silence{"a": {{5, ever}}, "b": {{5, 20}}, "c": {{5, 23}}}, want: []string{"a at 15"},
		},
		"but one that stays away then goes": {
			silent: map[string][]silence{"a": {{5, ever}}, "b": {{5, 20}}, "c": {{5, ever}}}, want: []string{"a at 15", "c at 24"},
		},
	} {
		var watched absences
		var got []string
		enrolled := []string{"a", "b", "c"}
		for minute := range 60 {
			var clones []sighting
			heard := row.worker
			for _, clone := range enrolled {
				silent := slices.ContainsFunc(row.silent[clone], func(s silence) bool { return s.from <= minute && minute < s.until })
				clones, heard = append(clones, sighting{name: clone, forgetAfter: 10 * time.Minute, silent: silent}), heard || !silent
			}
			for _, clone := range watched.advance(time.Minute, clones, heard) {
				got = append(got, fmt.Sprint(clone, " at ", minute))
				enrolled = slices.DeleteFunc(enrolled, func(name string) bool { return name == clone })
			}
		}
		if !slices.Equal(got, row.want) {
			t.Errorf("%s: forgot %q, want %q", name, got, row.want)
		}
	}
}

func TestTimeThatWasNotWatchedDoesNotCount(t *testing.T) {
	var watched absences
	if forget := watched.advance(24*time.Hour, []sighting{{name: "a", forgetAfter: time.Minute, silent: true}}, true); len(forget) > 0 {
		t.Errorf("forgot %q at first sight", forget)
	}
}
