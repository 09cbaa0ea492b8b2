package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/profiles"
)

// program is the path of a real binary.
type program string

// command leaves out the environment, which could name a cluster or set one of etcd's flags.
func (p program) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, string(p), args...)
	cmd.Env = []string{}
	return cmd
}

// run returns what the program printed and whether it succeeded. The arguments must make it exit
// before it starts to serve.
func (p program) run(ctx context.Context, args ...string) (output string, ok bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	out, err := p.command(ctx, args...).CombinedOutput()
	if exit := new(exec.ExitError); err != nil && (!errors.As(err, &exit) || !exit.Exited()) {
		return "", false, fmt.Errorf("running %s: %w\n%s", p, err, out)
	}
	return string(out), err == nil, nil
}

var versionNumber = regexp.MustCompile(`\d+\.\d+\.\d+`)

func (p program) version(ctx context.Context) (string, error) {
	out, _, err := p.run(ctx, "--version")
	if err != nil {
		return "", err
	}
	version := versionNumber.FindString(out)
	if version == "" {
		return "", fmt.Errorf("%s --version printed no version: %s", p, out)
	}
	return version, nil
}

// errNoFlag says that a program does not know a flag.
var errNoFlag = errors.New("no such flag")

// flagType finds a flag's type from the values that the program's parser takes. exit is a flag that
// makes the program succeed as soon as it has parsed its arguments.
func (p program) flagType(ctx context.Context, name, exit string) (profiles.Type, error) {
	out, ok, err := p.run(ctx, "--"+name+"=@", exit)
	switch {
	case err != nil:
		return "", err
	case ok:
		return "string", nil
	case strings.Contains(out, "flag provided but not defined"), strings.Contains(out, "unknown flag"):
		return "", errNoFlag
	case strings.Contains(out, "invalid boolean"), strings.Contains(out, "ParseBool"):
		return "bool", nil
	case strings.Contains(out, "URL scheme"):
		// A list of origins also takes a wildcard.
		if _, ok, err := p.run(ctx, "--"+name+"=*", exit); err != nil || ok {
			return "string", err
		}
		return "urls", nil
	}
	// Each value fits its own type and none that comes later.
	for _, probe := range []struct {
		value string
		is    profiles.Type
	}{
		{"1s", "duration"}, {"0.5", "float"}, {"-5000000000", "int64"},
		{"5000000000", "uint64"}, {"-1", "int32"}, {"1", "uint32"},
	} {
		if _, ok, err := p.run(ctx, "--"+name+"="+probe.value, exit); err != nil || ok {
			return probe.is, err
		}
	}
	return "string", nil
}

// stage turns upstream's name for a gate's stage, which is empty for a stable one, into ours.
func stage(upstream string) string {
	if upstream == "" {
		return "stable"
	}
	return strings.ToLower(upstream)
}

// matches returns the first group of each match.
func matches(pattern *regexp.Regexp, text string) []string {
	var groups []string
	for _, m := range pattern.FindAllStringSubmatch(text, -1) {
		groups = append(groups, m[1])
	}
	return groups
}
