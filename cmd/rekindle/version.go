package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/profiles"
)

// version is set by a release build, with -ldflags "-X main.version=...".
var version string

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

type versionReport struct {
	Rekindle string           `json:"rekindle"`
	Go       string           `json:"go"`
	Releases []releaseVersion `json:"releases"`
}

// releaseVersion is what nodes install when the cluster file names only a minor release.
type releaseVersion struct {
	Kubernetes string `json:"kubernetes"`
	Etcd       string `json:"etcd"`
	Containerd string `json:"containerd"`
	Runc       string `json:"runc"`
	CNIPlugins string `json:"cniPlugins"`
	CoreDNS    string `json:"coreDNS"`
}

func newVersionCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the versions of rekindle and of what it installs",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			v := versionReport{Rekindle: buildVersion(), Go: runtime.Version()}
			for minor := profiles.OldestMinor; minor <= profiles.NewestMinor; minor++ {
				r, _ := profiles.Kubernetes(minor)
				v.Releases = append(v.Releases, releaseVersion{fmt.Sprintf("1.%d.%d", r.Minor, r.Patch), r.Etcd, r.Containerd, r.Runc, r.CNIPlugins, r.CoreDNS})
			}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), v)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "rekindle %s (%s)\n\n", v.Rekindle, v.Go)
			table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "KUBERNETES\tETCD\tCONTAINERD\tRUNC\tCNI PLUGINS\tCOREDNS")
			for _, r := range v.Releases {
				fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", r.Kubernetes, r.Etcd, r.Containerd, r.Runc, r.CNIPlugins, r.CoreDNS)
			}
			return table.Flush()
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print them as JSON")
	return cmd
}
