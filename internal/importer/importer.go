// Package importer turns another installer's inventory into a cluster file. It finds the files,
// tells which tool they are for, and hands them to that tool's package.
package importer

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/importer/ansible"
	"github.com/rekindle-k8s/rekindle/internal/importer/draft"
	"github.com/rekindle-k8s/rekindle/internal/importer/kubekey"
	"github.com/rekindle-k8s/rekindle/internal/importer/kubespray"
	"github.com/rekindle-k8s/rekindle/internal/importer/openshift"
	"github.com/rekindle-k8s/rekindle/internal/importer/puppet"
	"github.com/rekindle-k8s/rekindle/internal/importer/rke2"
	"github.com/rekindle-k8s/rekindle/internal/importer/source"
)

// A tool reads either files of its own or an Ansible inventory.
type tool struct {
	name, title string

	ownsFile  func(source.File) bool
	fromFiles func([]source.File, *source.Ledger) (*draft.Cluster, error)

	ownsInventory func(*ansible.Inventory) bool
	fromInventory func(*ansible.Inventory, *source.Ledger) (*draft.Cluster, error)
}

var tools = []tool{
	{name: "kubekey", title: "KubeKey", ownsFile: kubekey.Recognizes, fromFiles: kubekey.Convert},
	{name: "kubespray", title: "Kubespray", ownsInventory: kubespray.Recognizes, fromInventory: kubespray.Convert},
	{name: "openshift", title: "openshift-ansible", ownsInventory: openshift.Recognizes, fromInventory: openshift.Convert},
	{name: "puppet", title: "the Puppet Kubernetes module", ownsFile: puppet.Recognizes, fromFiles: puppet.Convert},
	{name: "rke2", title: "the RKE2 Ansible role", ownsInventory: rke2.Recognizes, fromInventory: rke2.Convert},
}

// Tools returns the names that Import takes.
func Tools() []string { return names(tools) }

func names(tools []tool) []string {
	var names []string
	for _, t := range tools {
		names = append(names, t.name)
	}
	return names
}

// Result is an imported cluster.
type Result struct {
	draft.Output
	Tool  string // as a sentence would name it
	Nodes int

	inputs []string
}

// Read reports whether the file at the path is one that the cluster was read from.
func (r Result) Read(path string) bool {
	target, err := os.Stat(path)
	return err == nil && slices.ContainsFunc(r.inputs, func(input string) bool {
		info, err := os.Stat(input)
		return err == nil && os.SameFile(info, target)
	})
}

// Import converts the files and folders at the paths. If from is empty, it works out the tool.
func Import(paths []string, from string) (Result, error) {
	ledger := &source.Ledger{}
	found, err := gather(paths, ledger)
	if err != nil {
		return Result{}, err
	}
	t, cluster, err := convert(found.files, found.varsHomes, from, ledger)
	if errors.Is(err, errUnknown) || errors.Is(err, ansible.ErrNoHosts) {
		err = fmt.Errorf("%s: %w; name the inventory with any playbook beside it, and if need be the tool with --from (%s)",
			strings.Join(paths, ", "), err, strings.Join(Tools(), ", "))
		// The inventory may be among the files that could not be read.
		return Result{}, errors.Join(err, errors.Join(found.unread...))
	} else if err != nil {
		return Result{}, err
	}
	out, err := cluster.Render(t.title, ledger.Omissions())
	return Result{out, t.title, len(cluster.Nodes), slices.Concat(paths, ledger.Files())}, err
}

var errUnknown = errors.New("cannot tell which installer this is for")

func convert(files []source.File, varsHomes []string, from string, ledger *source.Ledger) (tool, *draft.Cluster, error) {
	t, err := choose(from, func(t tool) bool { return t.ownsFile != nil && slices.ContainsFunc(files, t.ownsFile) })
	if err != nil && !errors.Is(err, errUnknown) {
		return t, nil, err
	}
	if t.fromFiles != nil {
		files = slices.DeleteFunc(files, func(f source.File) bool {
			other := f.Found && !t.ownsFile(f)
			if other {
				ledger.Omit(f.At(0), "", "the file is not for "+t.title+", and was not read")
			}
			return other
		})
		cluster, err := t.fromFiles(files, ledger)
		return t, cluster, err
	}
	inv, err := ansible.Load(files, varsHomes, ledger)
	if err != nil {
		return t, nil, err
	}
	if t, err = choose(from, func(t tool) bool { return t.ownsInventory != nil && t.ownsInventory(inv) }); err != nil {
		return t, nil, err
	}
	cluster, err := t.fromInventory(inv, ledger)
	if err == nil && len(inv.Files) > 1 {
		cluster.Notes = append(cluster.Notes, strings.Join(inv.Files, " and ")+" were read as one inventory; if they are different clusters, name one")
	}
	return t, cluster, err
}

// choose returns the tool that the user named, or else the only one that fits.
func choose(from string, fits func(tool) bool) (tool, error) {
	found := slices.DeleteFunc(slices.Clone(tools), func(t tool) bool { return t.name != from && (from != "" || !fits(t)) })
	switch len(found) {
	case 0:
		return tool{}, errUnknown
	case 1:
		return found[0], nil
	}
	return tool{}, fmt.Errorf("the files fit more than one installer (%s); choose with --from", strings.Join(names(found), ", "))
}
