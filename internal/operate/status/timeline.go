package status

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

const barWidth = 28

// WriteTimeline writes when each step of each node began and was first done.
func (r Report) WriteTimeline(w io.Writer) error {
	var blocks []string
	for _, row := range r.Nodes {
		if row.Status == nil {
			blocks = append(blocks, row.Name+": "+oneLine(row.Wait.String())+"\n")
		} else {
			blocks = append(blocks, timeline(row.Name, row.Status))
		}
	}
	_, err := io.WriteString(w, strings.Join(blocks, "\n"))
	return err
}

func timeline(name string, s *nodeapi.Status) string {
	var out strings.Builder
	zero := s.Booted
	// A firstboot that was started again long after the boot would have all its steps in one column.
	if lead := s.Started.Sub(zero); zero.IsZero() || lead < 0 || lead > 10*time.Minute {
		zero = s.Started
		fmt.Fprintf(&out, "%s: counted from the last start of firstboot, at %s\n", name, zero.UTC().Format(time.RFC3339))
	} else {
		fmt.Fprintf(&out, "%s: firstboot started %.1f s after boot\n", name, lead.Seconds())
	}
	span := time.Second
	for _, step := range s.Steps {
		span = max(span, cmp.Or(step.FirstDone, s.Time).Sub(zero))
	}
	seconds := func(t time.Time) string {
		if t.IsZero() {
			return "-"
		}
		return fmt.Sprintf("%.1f", t.Sub(zero).Seconds())
	}
	column := func(t time.Time) int {
		return min(max(int(barWidth*t.Sub(zero).Seconds()/span.Seconds()), 0), barWidth)
	}

	columns := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, "  STEP\tBEGAN\tDONE\t\tLONGEST WAIT")
	for _, step := range s.Steps {
		bar := ""
		if began := cmp.Or(step.Began, step.FirstDone); !began.IsZero() {
			from, mark := min(column(began), barWidth-1), "#"
			if step.FirstDone.IsZero() {
				mark = ">"
			}
			bar = strings.Repeat(" ", from) + strings.Repeat(mark, max(column(cmp.Or(step.FirstDone, s.Time))-from, 1))
		}
		fmt.Fprintf(columns, "  %s\t%s\t%s\t.%-*s.\t%s\n", oneLine(string(step.Name)), seconds(step.Began), seconds(step.FirstDone), barWidth, bar, longest(step.Waited))
	}
	_ = columns.Flush() // a strings.Builder does not fail
	return out.String()
}

func longest(waited []nodeapi.Waited) string {
	if len(waited) == 0 {
		return "-"
	}
	w := slices.MaxFunc(waited, func(a, b nodeapi.Waited) int { return cmp.Compare(a.Seconds, b.Seconds) })
	return fmt.Sprintf("%.1f s for %s", w.Seconds, oneLine(w.For))
}
