package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/rekindle-k8s/rekindle/profiles"
)

var (
	etcdHelpFlag = regexp.MustCompile(`(?m)^\s+(?:etcd )?--([a-z0-9-]+)`)
	etcdHelpGate = regexp.MustCompile(`(?m)^\s+(\w+)=true\|false \((\w+) - default=(\w+)\)`)
)

// etcdUnlisted are the flags that etcd's help leaves out: it takes them and ignores them. Like the
// rest, each enters a table only if the binary takes it.
var etcdUnlisted = []string{
	"cluster-active-size", "cluster-remove-delay", "cluster-sync-interval", "config", "force",
	"max-result-buffer", "max-retry-attempts", "peer-election-timeout", "peer-heartbeat-interval",
	"retry-interval", "snapshot", "test.coverprofile", "test.outputdir", "v", "vv",
}

// etcdOptions asks a real etcd what it accepts. Its help is written by hand and gives no types, so
// each flag is tried.
func etcdOptions(ctx context.Context, bin string) (*profiles.Options, error) {
	etcd := program(filepath.Join(bin, "etcd"))
	version, err := etcd.version(ctx)
	if err != nil {
		return nil, err
	}
	help, _, err := etcd.run(ctx, "--help")
	if err != nil {
		return nil, err
	}
	source := "the etcd " + version + " binary"
	flags := profiles.Table[profiles.Type]{Source: source, Complete: true, Entries: map[string]profiles.Type{}}
	names := slices.Concat(matches(etcdHelpFlag, help), etcdUnlisted)
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		switch kind, err := etcd.flagType(ctx, name, "--version"); {
		case err == nil:
			flags.Entries[name] = kind
		case !errors.Is(err, errNoFlag):
			return nil, err
		}
	}

	gates := profiles.Table[profiles.Gate]{Source: source, Complete: true, Entries: map[string]profiles.Gate{}}
	for _, m := range etcdHelpGate.FindAllStringSubmatch(help, -1) {
		gate := profiles.Gate{Stage: stage(m[2]), Default: m[3] == "true"}
		_, ok, err := etcd.run(ctx, fmt.Sprintf("--feature-gates=%s=%t", m[1], !gate.Default), "--version")
		if err != nil {
			return nil, err
		}
		gate.Locked = !ok
		gates.Entries[m[1]] = gate
	}
	if len(flags.Entries) <= len(etcdUnlisted) || len(gates.Entries) == 0 {
		return nil, fmt.Errorf("the help of %s has changed its form", etcd)
	}
	return &profiles.Options{Version: version, Flags: map[string]profiles.Table[profiles.Type]{"etcd": flags}, Gates: gates}, nil
}
