package conformance

import (
	"regexp"
	"testing"
)

func TestEverySpecIsCountedOrListed(t *testing.T) {
	const report = `[{"SpecReports": [
		{"LeafNodeType": "SynchronizedBeforeSuite", "State": "passed"},
		{"LeafNodeType": "SynchronizedAfterSuite", "State": "panicked", "Failure": {"Message": "boom"}},
		{"LeafNodeType": "It", "LeafNodeText": "a works", "LeafNodeLabels": ["Conformance"], "State": "passed"},
		{"LeafNodeType": "It", "LeafNodeText": "a hangs", "ContainerHierarchyLabels": [["Conformance"]], "State": "timedout", "Failure": {"Message": "late\nmore"}},
		{"LeafNodeType": "It", "LeafNodeText": "a declines", "LeafNodeLabels": ["Conformance"], "State": "skipped", "Failure": {"Message": "needs three nodes"}},
		{"LeafNodeType": "It", "LeafNodeText": "b", "LeafNodeLabels": ["Conformance"], "State": "skipped"},
		{"LeafNodeType": "It", "LeafNodeText": "a other", "LeafNodeLabels": ["NodeConformance"], "State": "skipped"}
	]}]`
	const want = `not run: a declines: needs three nodes
not run: b: RUN does not match it
failed: SynchronizedAfterSuite: boom
failed: a hangs: late
conformance: 1 passed, 2 failed, 2 not run
`
	if got, err := tally([]byte(report), regexp.MustCompile("^a")); err != nil || got.String() != want {
		t.Errorf("got (%v):\n%s", err, got)
	}
}
