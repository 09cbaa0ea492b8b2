//go:build e2e

package bench

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const ticksPerSecond = 100

// spent is the processor time of the host's processes, by process.
type spent map[process]float64

type process struct{ path, program string }

// spentNow books what has ended on its parent, as the kernel does.
func spentNow() spent {
	all := spent{}
	paths, _ := filepath.Glob("/proc/[0-9]*/stat") // the pattern is sound
	for _, path := range paths {
		stat, err := os.ReadFile(path)
		open, end := strings.IndexByte(string(stat), '('), strings.LastIndexByte(string(stat), ')')
		if err != nil || end < 0 {
			continue // it has just ended
		}
		program, _, _ := strings.Cut(string(stat[open+1:end]), "/") // a kernel thread's name goes on with its job
		const times = 11                                            // user and system time, its own and its children's
		for _, field := range strings.Fields(string(stat[end+1:]))[times:][:4] {
			ticks, _ := strconv.ParseFloat(field, 64)
			all[process{path, program}] += ticks / ticksPerSecond
		}
	}
	return all
}

// total is what was spent after an earlier look. What a process had spent by then is taken off also if it
// has ended since, and so been booked on its parent.
func (s spent) total(before spent) (seconds float64) {
	for _, all := range s {
		seconds += all
	}
	for _, earlier := range before {
		seconds -= earlier
	}
	return seconds
}

// since sums up, by program, what was spent after an earlier look.
func (s spent) since(before spent) string {
	const least = 0.2
	programs := map[string]float64{}
	for p, seconds := range s {
		programs[p.program] += seconds - before[p]
	}
	var parts []string
	for _, name := range slices.SortedFunc(maps.Keys(programs), func(a, b string) int { return cmp.Compare(programs[b], programs[a]) }) {
		if programs[name] >= least {
			parts = append(parts, fmt.Sprintf("%s %.1f", name, programs[name]))
		}
	}
	return fmt.Sprintf("%.1f s of processor time: %s", s.total(before), strings.Join(parts, ", "))
}
