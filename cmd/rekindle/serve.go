package main

import (
	"cmp"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/internal/deliver/netboot"
	"github.com/rekindle-k8s/rekindle/internal/workspace"
)

func newServeCommand(g *globals) *cobra.Command {
	var dir outputFlag
	var on netboot.Listen
	var ipxeDir string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve artifacts over HTTP, and install armed machines over PXE",
		Long: `Serve the output folder's artifacts to every machine, and an installer and its config to each that
"rekindle reimage" has armed. Any other machine that netboots goes on to boot from its disk.

With --pxe it also answers PXE firmware, beside the network's own DHCP server. Without, it prints
the lines that give that job to dnsmasq. It needs no secrets file, never goes upstream, and follows
a later "rekindle generate". Configs travel unencrypted: the install network must be trusted.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			folder, err := netboot.Open(dir.path(g))
			if err != nil {
				return err
			}
			server := &netboot.Server{Folder: folder, Log: cmd.ErrOrStderr(), IPXEDir: ipxeDir}
			return server.Run(cmd.Context(), on, cmd.OutOrStdout())
		},
	}
	dir.register(cmd)
	cmd.Flags().StringVar(&on.HTTP, "listen", "", "the `[ADDRESS]:PORT` for HTTP (default the port of artifacts.url, or 8080)")
	cmd.Flags().StringVar(&on.PXE, "pxe", "", "do proxy DHCP and TFTP on this `INTERFACE`; needs root and Linux")
	cmd.Flags().StringVar(&ipxeDir, "ipxe", "", "take iPXE from this `FOLDER`, and not from the fetched files or this host's package")
	cobra.CheckErr(cmd.MarkFlagDirname("ipxe"))
	return cmd
}

// outputFlag names the folder that generate wrote.
type outputFlag struct{ dir string }

func (o *outputFlag) register(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&o.dir, "output", "o", "", `the folder that generate wrote (default "out" beside the cluster file)`)
	cobra.CheckErr(cmd.MarkFlagDirname("output"))
}

func (o *outputFlag) path(g *globals) string {
	return cmp.Or(o.dir, filepath.Join(filepath.Dir(g.file), workspace.OutputName))
}
