// Command firstboot joins a machine to its cluster and keeps it there.
package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/firstboot"
)

func main() {
	logTo(os.Stderr)
	os.Exit(run())
}

func logTo(w io.Writer) {
	// The journal adds the time.
	slog.SetDefault(slog.New(slog.NewTextHandler(w, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}})))
}

// runNode shows its waits to whoever stands at the machine.
func runNode(ctx context.Context) error {
	logTo(io.MultiWriter(firstboot.Consoles(), os.Stderr))
	return firstboot.Run(ctx)
}

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := firstboot.InstallIfInit(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "firstboot:", err)
		return 1
	}
	exit := 2 // until a command has accepted its arguments
	if err := newRootCommand(ctx, func() { exit = 1 }).Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "firstboot:", err)
		return exit
	}
	return 0
}

// newRootCommand makes the commands. Each calls accepted once its usage is known to be right.
func newRootCommand(ctx context.Context, accepted func()) *cobra.Command {
	command := func(use, short string, do func(context.Context) error) *cobra.Command {
		return &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error {
			accepted()
			return do(ctx)
		}}
	}
	var asJSON bool
	status := command("status", "Show this machine's steps and what it waits for", func(ctx context.Context) error {
		return firstboot.WriteStatus(ctx, os.Stdout, asJSON)
	})
	status.Flags().BoolVar(&asJSON, "json", false, "print JSON")

	root := &cobra.Command{
		Use: "firstboot", Short: "Join this machine to its cluster", SilenceUsage: true, SilenceErrors: true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(
		command("run", "Join the cluster and stay for the standing jobs; systemd runs this", runNode),
		command("balancer", "Serve the API on the loopback address; systemd runs this", firstboot.Balance),
		command("attach-plan", "Decrypt a plan that its config had no room for; systemd runs this", firstboot.AttachPlan),
		command("trial", "Watch a new plan, and keep it or go back; systemd runs this", firstboot.Trial),
		status,
		newPreloadCommand(ctx, accepted),
		installCommand(command),
	)
	return root
}
