package manualtest

import (
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestLinksLeadSomewhereAndTheContentsListEveryPage(t *testing.T) {
	pages := Pages(t, "../../..")
	readme := pages[0].Path
	contents := filepath.Join(filepath.Dir(readme), "docs", "README.md")
	anchors, listed := map[string][]string{}, map[string]bool{readme: true, contents: true}
	for _, page := range pages {
		anchors[page.Path] = page.Anchors
	}
	for _, page := range pages {
		for _, link := range page.Links {
			to, err := url.Parse(link)
			if err != nil {
				t.Fatalf("%s: %v", page.Path, err)
			}
			if to.IsAbs() {
				continue
			}
			target := page.Path
			if to.Path != "" {
				target = filepath.Join(filepath.Dir(page.Path), to.Path)
			}
			// An example's page is not part of the manual.
			if text, err := os.ReadFile(target); err == nil && anchors[target] == nil && to.Fragment != "" {
				anchors[target] = parse(target, text).Anchors
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page.Path, err)
			} else if to.Fragment != "" && !slices.Contains(anchors[target], to.Fragment) {
				t.Errorf("%s: %s is not among the headings %v", page.Path, link, anchors[target])
			}
			if page.Path == contents {
				listed[target] = true
			}
		}
	}
	for _, page := range pages {
		if !listed[page.Path] {
			t.Errorf("the table of contents has no link to %s", page.Path)
		}
	}
}
