package main

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/profiles"
)

// website returns a checkout in which each commit lists the given flags on the kubelet's page.
func website(t *testing.T, commits ...[]string) reference {
	t.Helper()
	docs := reference{checkout: t.TempDir(), commit: "HEAD"}
	git := func(args ...string) {
		identity := []string{"-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"}
		if _, err := docs.git(t.Context(), append(identity, args...)...); err != nil {
			t.Fatal(err)
		}
	}
	write := func(name, text string) {
		file := filepath.Join(docs.checkout, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	git("init")
	write(referenceDir+"/feature-gates/Gone.md", "removed: true\n")
	write(referenceDir+"/feature-gates/Live.md", "stages: []\n")
	for _, flags := range commits {
		write(page("kubelet"), `<td colspan="2">`+strings.Join(flags, "</td>\n<td colspan=\"2\">")+"</td>\n")
		git("add", ".")
		git("commit", "-m", "Update")
	}
	return docs
}

func TestDerivedFlags(t *testing.T) {
	docs := website(t,
		[]string{"--address string", "--unlisted", "--of-the-generator"},
		[]string{"--address string", "--of-the-generator", "-n, --new duration&nbsp;Default: 1s"})
	previous := &profiles.Options{Version: "1.34.3", Flags: map[string]profiles.Table[profiles.Type]{"kubelet": {
		Complete: true,
		Entries:  map[string]profiles.Type{"address": "ip", "hidden": "bool", "unlisted": "bool", "pod-infra-container-image": "string"},
	}}}
	flags, err := derivedFlags(t.Context(), "1.35.0", previous, docs)
	if err != nil {
		t.Fatal(err)
	}
	options := &profiles.Options{Flags: flags}
	noteRemoved(options, previous)
	got := options.Flags["kubelet"]
	if want := (map[string]profiles.Type{"address": "ip", "hidden": "bool", "new": "duration"}); !maps.Equal(got.Entries, want) {
		t.Errorf("got %v, want %v", got.Entries, want)
	}
	if got.Complete || !slices.Equal(got.Removed, []string{"pod-infra-container-image"}) {
		t.Errorf("complete=%t and removed=%v; want an incomplete table with only the announced removal", got.Complete, got.Removed)
	}
	if _, err := derivedFlags(t.Context(), "1.99.0", previous, docs); err == nil {
		t.Error("made a table for a release of which nothing is recorded")
	}
}

func TestNamesRemovedBeforeTheOldestRelease(t *testing.T) {
	past, err := website(t, []string{"--old string", "--kept"}, []string{"--kept"}).everListed(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	options := &profiles.Options{
		Flags: map[string]profiles.Table[profiles.Type]{"kubelet": {Complete: true, Entries: map[string]profiles.Type{"kept": "bool"}}},
		Gates: profiles.Table[profiles.Gate]{Complete: true},
	}
	noteRemoved(options, past)
	if got := slices.Concat(options.Flags["kubelet"].Removed, options.Gates.Removed); !slices.Equal(got, []string{"old", "Gone"}) {
		t.Errorf("removed %v, want old and Gone", got)
	}
}
