package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/workspace"
	"github.com/rekindle-k8s/rekindle/pki"
)

func newKubeconfigCommand(g *globals) *cobra.Command {
	var request workspace.KubeconfigRequest
	var node string
	cmd := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Print a kubeconfig that expires, offline",
		Long: `Print a kubeconfig with a new key and the rights of cluster-admin, or those that are bound to --group.

Kubernetes cannot revoke a certificate, so keep --ttl short and make another when it runs out.
If the output is a file, that gets mode 0600.`,
		Example: "  rekindle kubeconfig --user alice --ttl 8h > kubeconfig",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("group") && request.Group == "" {
				return usageError{errors.New("--group is empty; leave it out for an administrator")}
			}
			if err := request.Check(); err != nil {
				return usageError{err}
			}
			w, err := g.open(pki.FullAccess)
			if err != nil {
				return err
			}
			request.Cluster, request.Server, request.Group = w.Cluster.Name(), w.Cluster.Endpoint(), cmp.Or(request.Group, w.Cluster.AdminGroup())
			if node != "" {
				if request.Server, err = apiServerOn(w.Cluster.Nodes(), node); err != nil {
					return err
				}
			}
			config, err := workspace.Kubeconfig(w.Secrets, request, time.Now())
			if err != nil {
				return err
			}
			if err := makePrivate(cmd.OutOrStdout()); err != nil {
				return err
			}
			_, err = cmd.OutOrStdout().Write(config)
			return err
		},
	}
	cmd.Flags().StringVar(&request.User, "user", "admin", "the name that the audit log shows")
	cmd.Flags().StringVar(&request.Group, "group", "", "give the rights of this group, such as "+pki.ViewerGroup+", and not an administrator's")
	cmd.Flags().DurationVar(&request.TTL, "ttl", 24*time.Hour, "how long it works; a year at most")
	cmd.Flags().StringVar(&node, "node", "", "name this control-plane node's API server instead of api.endpoint")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("node", g.completeNodes))
	return cmd
}

// makePrivate closes a regular file to others, since the shell has made it as its umask says.
func makePrivate(out io.Writer) error {
	file, isFile := out.(*os.File)
	if !isFile {
		return nil
	}
	info, err := file.Stat()
	if err == nil && info.Mode().IsRegular() && info.Mode()&0o077 != 0 {
		err = file.Chmod(0o600)
	}
	if err != nil {
		return fmt.Errorf("keeping others from reading the kubeconfig: %w; write it to a file of your own", err)
	}
	return nil
}

func apiServerOn(nodes []generator.Node, name string) (string, error) {
	i := slices.IndexFunc(nodes, func(n generator.Node) bool { return strings.EqualFold(n.Name, name) && n.Has(pki.ControlPlane) })
	if i < 0 {
		return "", usageError{fmt.Errorf("the cluster file declares no control-plane node %q", name)}
	}
	return "https://" + netip.AddrPortFrom(nodes[i].Addresses[0], plan.APIServerPort).String(), nil
}
