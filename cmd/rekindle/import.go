package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/importer"
	"github.com/rekindle-k8s/rekindle/internal/importer/draft"
)

func newImportCommand() *cobra.Command {
	var output, from string
	var yes bool
	tools := strings.Join(importer.Tools(), ", ")
	cmd := &cobra.Command{
		Use:   "import PATH...",
		Short: "Convert another installer's inventory into a cluster file",
		Long: `Convert the files of KubeKey, Kubespray, the Puppet Kubernetes module, openshift-ansible or
the RKE2 Ansible role into a cluster file. Each PATH is a file or a folder.

This converts the description of a cluster. It does not take over a running one.
What the source cannot say is marked ` + draft.FillIn + `, and what is not carried over is listed.`,
		Example: `  rekindle import inventory/mycluster -o cluster.yaml
  rekindle import hosts playbook.yml`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			if from = strings.ToLower(from); from != "" && !slices.Contains(importer.Tools(), from) {
				return usageError{fmt.Errorf("--from must be one of %s", tools)}
			}
			if cmd.Flags().Changed("file") {
				return usageError{errors.New("import reads no cluster file; name the one to write with -o")}
			}
			result, err := importer.Import(paths, from)
			if err != nil {
				return err
			}
			if output == "-" {
				_, err = cmd.OutOrStdout().Write(result.Text)
			} else {
				err = writeImport(output, result, yes)
			}
			if err == nil {
				reportImport(cmd.ErrOrStderr(), result)
			}
			return err
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "-", "the file to write, or - for standard output")
	cmd.Flags().StringVar(&from, "from", "", "the installer, where the files do not tell: "+tools)
	cmd.Flags().BoolVar(&yes, "yes", false, "overwrite the output file if it exists")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("from", cobra.FixedCompletions(importer.Tools(), cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

func writeImport(path string, result importer.Result, overwrite bool) error {
	if result.Read(path) {
		return fmt.Errorf("%s is one of the files to import; write to another with -o", path)
	}
	write := durable.WriteNew
	if overwrite {
		write = durable.Replace
	}
	err := write(path, result.Text, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists; write to another file with -o, or overwrite it with --yes", path)
	}
	return err
}

func reportImport(w io.Writer, result importer.Result) {
	printSection(w, "Not carried over:", result.Omissions)
	printSection(w, "Notes:", result.Notes)
	printSection(w, "Complete the lines marked "+draft.FillIn+", then run `rekindle validate`:", result.Questions)
	nodes := fmt.Sprint(result.Nodes, " nodes")
	if result.Nodes == 1 {
		nodes = "1 node"
	}
	fmt.Fprintf(w, "Imported %s from %s. The file describes a new cluster; Rekindle does not take over the running one.\n", nodes, result.Tool)
}

func printSection[T any](w io.Writer, heading string, items []T) {
	if len(items) == 0 {
		return
	}
	fmt.Fprintln(w, heading)
	for _, item := range items {
		fmt.Fprintln(w, " ", draft.OneLine(fmt.Sprint(item)))
	}
	fmt.Fprintln(w)
}
