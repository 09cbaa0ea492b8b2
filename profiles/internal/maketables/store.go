package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/rekindle-k8s/rekindle/profiles"
)

// store is the folder of tables.
type store string

type release struct{ major, minor, patch int }

func parseRelease(version string) (release, error) {
	var r release
	if _, err := fmt.Sscanf(version, "%d.%d.%d", &r.major, &r.minor, &r.patch); err != nil {
		return r, fmt.Errorf("%q is not a release such as 1.34.3", version)
	}
	return r, nil
}

func (s store) path(project string, major, minor int) string {
	return filepath.Join(string(s), fmt.Sprintf("%s-%d.%d.json", project, major, minor))
}

// before returns the tables of the minor release before a version, or nil if there are none.
func (s store) before(project, version string) (*profiles.Options, error) {
	r, err := parseRelease(version)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(s.path(project, r.major, r.minor-1))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	options := new(profiles.Options)
	return options, json.Unmarshal(data, options)
}

var (
	gateObject = regexp.MustCompile(`\{\s*"stage":[^}]*\}`)
	lineBreak  = regexp.MustCompile(`\n\s*`)
)

// write puts each name on one line, so that a diff between releases can be read.
func (s store) write(project string, options *profiles.Options) error {
	r, err := parseRelease(options.Version)
	if err != nil {
		return err
	}
	data, err := json.MarshalIndent(options, "", "\t")
	if err != nil {
		return err
	}
	data = gateObject.ReplaceAllFunc(data, func(gate []byte) []byte { return lineBreak.ReplaceAll(gate, []byte(" ")) })
	return os.WriteFile(s.path(project, r.major, r.minor), append(data, '\n'), 0o644)
}

// noteRemoved records what the previous release had and this one lacks.
func noteRemoved(options, previous *profiles.Options) {
	if previous == nil {
		return
	}
	for program, table := range options.Flags {
		options.Flags[program] = withRemoved(table, previous.Flags[program])
	}
	options.Gates = withRemoved(options.Gates, previous.Gates)
	options.Settings = withRemoved(options.Settings, previous.Settings)
}

func withRemoved[T any](table, previous profiles.Table[T]) profiles.Table[T] {
	// Absence from an incomplete table proves nothing.
	if !table.Complete {
		return table
	}
	for name := range previous.Entries {
		if _, ok := table.Entries[name]; !ok {
			table.Removed = append(table.Removed, name)
		}
	}
	slices.Sort(table.Removed)
	return table
}
