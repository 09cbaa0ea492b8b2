package main

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rekindle-k8s/rekindle/profiles"
)

//go:embed dump/*.go
var dumps embed.FS

// compiledGates builds the package in which a release registers its gates, and asks it. That takes
// a small part of the time that building a component does.
func compiledGates(ctx context.Context, version string) (profiles.Table[profiles.Gate], error) {
	table := profiles.Table[profiles.Gate]{Source: "k8s.io/kubernetes/pkg/features v" + version + ", compiled", Complete: true}
	err := dump(ctx, "gates.go", "k8s.io/kubernetes", "v"+version, &table.Entries)
	for name, gate := range table.Entries {
		gate.Stage = stage(gate.Stage)
		table.Entries[name] = gate
	}
	return table, err
}

// addNeeds notes which gates each one needs, which no binary lists.
func addNeeds(ctx context.Context, version string, gates map[string]profiles.Gate) error {
	compiled, err := compiledGates(ctx, version)
	for name, gate := range gates {
		gate.Needs = compiled.Entries[name].Needs
		gates[name] = gate
	}
	return err
}

// compiledSettings builds the type into which a release's kubelet decodes its config file.
func compiledSettings(ctx context.Context, version string) (profiles.Table[profiles.Type], error) {
	library := libraryVersion("v" + version)
	table := profiles.Table[profiles.Type]{Source: "k8s.io/kubelet/config/v1beta1 " + library + ", compiled", Complete: true}
	err := dump(ctx, "settings.go", "k8s.io/kubelet", library, &table.Entries)
	return table, err
}

// libraryVersion returns the version of the libraries that are published with a release.
func libraryVersion(version string) string { return strings.Replace(version, "v1.", "v0.", 1) }

// placeholder matches a library that k8s.io/kubernetes takes from its own tree.
var placeholder = regexp.MustCompile(`(?m)^\s*(k8s\.io/\S+) v0\.0\.0(?:\s|$)`)

// dump runs one of the programs in dump against a version of a module, and decodes what it prints.
func dump[T any](ctx context.Context, file, module, version string, into *map[string]T) error {
	dir, err := os.MkdirTemp("", "maketables")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	source, err := dumps.ReadFile("dump/" + file)
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, file), source, 0o600); err != nil {
		return err
	}
	if _, err := output(ctx, dir, "go", "mod", "init", "dump"); err != nil {
		return err
	}
	modFile, err := output(ctx, dir, "go", "list", "-m", "-f", "{{.GoMod}}", module+"@"+version)
	if err != nil {
		return err
	}
	requirements, err := os.ReadFile(strings.TrimSpace(modFile))
	if err != nil {
		return err
	}
	edit := []string{"mod", "edit", "-require=" + module + "@" + version}
	for _, library := range matches(placeholder, string(requirements)) {
		edit = append(edit, "-replace="+library+"="+library+"@"+libraryVersion(version))
	}
	if _, err := output(ctx, dir, "go", edit...); err != nil {
		return err
	}
	printed, err := output(ctx, dir, "go", "run", "-mod=mod", file)
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(printed), into)
}

// output runs a tool in a folder and returns what it printed.
func output(ctx context.Context, dir, tool string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, tool, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return string(out), nil
}
