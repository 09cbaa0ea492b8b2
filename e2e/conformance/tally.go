package conformance

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// label marks the suite's specs that count.
const label = "Conformance"

const privileged = "its pods are privileged, and a machine in a container cannot run those"

// leftOut has the reason for each spec that the lab cannot run, by a part of its name.
var leftOut = map[string]string{
	"should allow to use the pod failure policy on exit code to fail the job early":                     privileged,
	"should allow to use a pod failure policy to ignore failure matching on DisruptionTarget condition": privileged,
}

// spec is an entry of Ginkgo's JSON report.
type spec struct {
	ContainerHierarchyTexts    []string
	ContainerHierarchyLabels   [][]string
	LeafNodeType, LeafNodeText string
	LeafNodeLabels             []string
	State                      string
	Failure                    struct{ Message string }
}

type result struct {
	passed int
	// failed and notRun have each spec's name and reason.
	failed, notRun []string
}

// tally counts the specs of a report. A failure of the suite's own setup counts too.
func tally(report []byte, focus *regexp.Regexp) (r result, err error) {
	var suites []struct{ SpecReports []spec }
	if err := json.Unmarshal(report, &suites); err != nil || len(suites) != 1 {
		return r, errors.Join(errors.New("this is not Ginkgo's report of one suite"), err)
	}
	for _, s := range suites[0].SpecReports {
		name := strings.TrimSpace(strings.Join(append(s.ContainerHierarchyTexts, s.LeafNodeText), " "))
		counts := s.LeafNodeType == "It" && slices.Contains(slices.Concat(append(s.ContainerHierarchyLabels, s.LeafNodeLabels)...), label)
		message, _, _ := strings.Cut(s.Failure.Message, "\n")
		switch skipped := s.State == "skipped" || s.State == "pending"; {
		case s.State != "passed" && !skipped:
			r.failed = append(r.failed, cmp.Or(name, s.LeafNodeType)+": "+message)
		case counts && skipped:
			r.notRun = append(r.notRun, name+": "+whyNotRun(name, message, focus))
		case counts:
			r.passed++
		}
	}
	slices.Sort(r.failed)
	slices.Sort(r.notRun)
	return r, nil
}

func whyNotRun(name, message string, focus *regexp.Regexp) string {
	for part, reason := range leftOut {
		if strings.Contains(name, part) {
			return reason
		}
	}
	if !focus.MatchString(name) {
		return "RUN does not match it"
	}
	return cmp.Or(message, "the suite ended before it")
}

// String ends with the line that sums it up.
func (r result) String() string {
	var text strings.Builder
	for _, line := range r.notRun {
		fmt.Fprintln(&text, "not run:", line)
	}
	for _, line := range r.failed {
		fmt.Fprintln(&text, "failed:", line)
	}
	fmt.Fprintf(&text, "conformance: %d passed, %d failed, %d not run\n", r.passed, len(r.failed), len(r.notRun))
	return text.String()
}
