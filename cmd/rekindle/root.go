package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/workspace"
)

// globals holds the flags that every command takes.
type globals struct {
	file, credential string
}

func newRootCommand() *cobra.Command {
	g := &globals{}
	root := &cobra.Command{
		Use:   "rekindle",
		Short: "Turn one cluster file into machines that form a Kubernetes cluster by themselves",
		Long: `Rekindle turns one cluster file into an Ignition or cloud-init config for each machine.
Machines booted from those configs, in any order, form a Kubernetes cluster by themselves.

Start with "rekindle init", edit cluster.yaml, and run "rekindle generate".`,
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().StringVarP(&g.file, "file", "f", "cluster.yaml", "the cluster file")
	cobra.CheckErr(root.MarkPersistentFlagFilename("file", "yaml", "yml"))
	root.PersistentFlags().StringVar(&g.credential, "credential", "", "use this `FILE` from \"rekindle credential\" in place of the secrets file (default $"+workspace.CredentialVariable+")")
	root.AddCommand(
		newInitCommand(g),
		newValidateCommand(g),
		newFetchCommand(g),
		newGenerateCommand(g),
		newKubeconfigCommand(g),
		newCredentialCommand(g),
		newServeCommand(g),
		newReimageCommand(g),
		newRebootCommand(g),
		newPatchCommand(g),
		newPowerCommand(g),
		newStatusCommand(g),
		newWaitCommand(g),
		newDoctorCommand(g),
		newLogsCommand(g),
		newApplyCommand(g),
		newRotateCommand(g),
		newRemoveCommand(g),
		newResetCommand(g),
		newSnapshotCommand(g),
		newRecoverCommand(g),
		newRenumberCommand(g),
		newLockCommand(g),
		newImportCommand(),
		newSchemaCommand(),
		newVersionCommand(),
		newManCommand(),
	)
	return root
}

// completeNodes completes a command's first argument with the names of the declared nodes.
func (g *globals) completeNodes(_ *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	var names []cobra.Completion
	if cluster, _ := generator.Load(g.file); cluster != nil {
		for _, n := range cluster.Nodes() {
			if strings.HasPrefix(n.Name, strings.ToLower(typed)) {
				names = append(names, cobra.CompletionWithDesc(n.Name, n.Addresses[0].String()))
			}
		}
	}
	slices.Sort(names)
	return names, cobra.ShellCompDirectiveNoFileComp
}

func printFindings(w io.Writer, findings generator.Findings) {
	for _, f := range findings {
		fmt.Fprintln(w, f)
	}
}

func printJSON[T any](w io.Writer, report T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(report)
}
