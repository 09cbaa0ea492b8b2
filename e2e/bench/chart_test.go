package bench

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"
)

var update = flag.Bool("update", false, "draw the manual's chart again")

const page, chart = "../../docs/performance.md", "../../docs/performance.svg"

var comparison = regexp.MustCompile(`(?m)^([a-zA-Z, -]+): rekindle ([\d.]+) s, kubeadm ([\d.]+) s, `)

// The chart is drawn from the benchmark's output as the manual quotes it, so the two cannot differ.
func TestChart(t *testing.T) {
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	rows := comparison.FindAllStringSubmatch(string(text), -1)
	if len(rows) != 4 {
		t.Fatalf("%s quotes %d comparisons with kubeadm, not 4", page, len(rows))
	}
	want := draw(rows)
	if *update {
		if err := os.WriteFile(chart, want, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if have, err := os.ReadFile(chart); err != nil || !bytes.Equal(have, want) {
		t.Errorf("%s is out of date (%v); run go test ./e2e/bench -update", chart, err)
	}
}

func draw(rows [][]string) []byte {
	const left, longest, bar, row = 270, 380, 20, 56
	seconds := func(text string) float64 {
		value, _ := strconv.ParseFloat(text, 64) // the pattern lets only numbers through
		return value
	}
	most := 0.0
	for _, r := range rows {
		most = max(most, seconds(r[2]), seconds(r[3]))
	}
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="780" height="%d" font-family="sans-serif" font-size="13">
<rect width="100%%" height="100%%" fill="white"/>
`, len(rows)*row+12)
	for i, r := range rows {
		top := 12 + i*row
		svg = fmt.Appendf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", left-10, top+bar+5, r[1])
		for j, side := range []struct{ name, colour string }{{"Rekindle", "#d9480f"}, {"kubeadm", "#868e96"}} {
			y, width := top+j*(bar+2), seconds(r[2+j])/most*longest
			svg = fmt.Appendf(svg, `<rect x="%d" y="%d" width="%.0f" height="%d" fill="%s"/><text x="%.0f" y="%d">%s, %s s</text>`+"\n",
				left, y, width, bar, side.colour, left+width+6, y+15, side.name, r[2+j])
		}
	}
	return append(svg, "</svg>\n"...)
}
