package main

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/workspace"
	"github.com/rekindle-k8s/rekindle/internal/workspace/carried"
	"github.com/rekindle-k8s/rekindle/pki"
)

func newGenerateCommand(g *globals) *cobra.Command {
	var dir string
	var butane, asJSON, check bool
	cmd := &cobra.Command{
		Use:   "generate",
		Short: "Write a config for each machine, offline",
		Long: `Write nodes/NAME/ for each machine, pools/NAME/ for each pool, artifacts/ and index.json, and bring
cluster.lock up to date.

The same cluster file, secrets, lock file and rekindle always give the same bytes. If anything is
wrong with the input, nothing is changed.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if dir == "" {
				dir = filepath.Join(filepath.Dir(g.file), workspace.OutputName)
			}
			if check {
				return checkGenerated(cmd, g, dir, butane)
			}
			r, err := generate(g, dir, butane)
			if findings, ok := errors.AsType[generator.Findings](err); ok && asJSON {
				return reportJSON(cmd, report{Findings: findings})
			}
			if err != nil {
				return err
			}
			if asJSON {
				return reportJSON(cmd, r)
			}
			printFindings(cmd.ErrOrStderr(), r.Findings)
			return printGenerated(cmd.OutOrStdout(), append(r.Nodes, r.Pools...))
		},
	}
	cmd.Flags().StringVarP(&dir, "output", "o", "", `the folder to write to (default "out" beside the cluster file)`)
	cmd.Flags().BoolVar(&butane, "butane", false, "also write the Butane source of each Ignition config")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the result as JSON")
	cmd.Flags().BoolVar(&check, "check", false, "write nothing, and exit with 3 if the lock file or the output folder is out of date")
	cmd.MarkFlagsMutuallyExclusive("check", "json")
	cobra.CheckErr(cmd.MarkFlagDirname("output"))
	return cmd
}

func generate(g *globals, dir string, butane bool) (report, error) {
	w, err := g.open(pki.FullAccess)
	if err != nil {
		return report{}, err
	}
	before := w.Lock
	out, err := w.Generate(dir, generator.Inputs{Firstboot: carried.Firstboot, Version: buildVersion(), Butane: butane})
	if err != nil {
		return report{}, err
	}
	r := report{Findings: w.Warnings, Output: dir}
	for _, n := range out.Index.Configs() {
		changed := n.Serial != before.Nodes[n.Name].Serial
		r.Nodes = append(r.Nodes, generatedNode{Name: n.Name, Serial: n.Serial, Changed: changed, Config: filepath.Join(dir, filepath.FromSlash(n.Config))})
	}
	r.Nodes, r.Pools = r.Nodes[:len(out.Index.Nodes)], r.Nodes[len(out.Index.Nodes):]
	return r, nil
}

func checkGenerated(cmd *cobra.Command, g *globals, dir string, butane bool) error {
	w, err := g.open(pki.FullAccess)
	if err != nil {
		return err
	}
	stale, err := w.Stale(dir, generator.Inputs{Firstboot: carried.Firstboot, Butane: butane})
	if err != nil || len(stale) == 0 {
		return err
	}
	for _, path := range stale {
		fmt.Fprintln(cmd.OutOrStdout(), path, "is out of date")
	}
	return errDiffers
}

func printGenerated(w io.Writer, nodes []generatedNode) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NODE\tSERIAL\tPLAN\tCONFIG")
	for _, n := range nodes {
		state := "unchanged"
		switch {
		case n.Changed && n.Serial == 1:
			state = "new"
		case n.Changed:
			state = "changed"
		}
		fmt.Fprintf(table, "%s\t%d\t%s\t%s\n", n.Name, n.Serial, state, n.Config)
	}
	return table.Flush()
}
