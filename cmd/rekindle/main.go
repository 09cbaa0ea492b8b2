// Command rekindle turns a cluster file into one config per machine, and looks after the cluster
// that those machines form.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/generator"
)

// The exit codes.
const (
	exitFailure = 1
	exitUsage   = 2
	exitDiffers = 3
)

// usageError is a mistake on the command line.
type usageError struct{ error }

// errReported is a failure that the command has already explained.
var errReported = errors.New("failed")

// errDiffers is the answer of a check that has worked, and has found something to do.
var errDiffers = errors.New("it differs")

func main() { os.Exit(run(os.Args[1:])) }

func run(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal asks the command to stop. One that does not listen ends at the second.
	context.AfterFunc(ctx, stop)

	root := newRootCommand()
	root.SetArgs(args)
	started := false
	onStart(root, func() { started = true })
	cmd, err := root.ExecuteContextC(ctx)

	_, misused := errors.AsType[usageError](err)
	findings, found := errors.AsType[generator.Findings](err)
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errDiffers):
		return exitDiffers
	case misused || !started:
		fmt.Fprintf(os.Stderr, "rekindle: %v\nRun `%s --help` for usage.\n", err, cmd.CommandPath())
		return exitUsage
	case found:
		printFindings(os.Stderr, findings)
	case !errors.Is(err, errReported):
		fmt.Fprintf(os.Stderr, "rekindle: %v\n", err)
	}
	return exitFailure
}

// onStart calls started when any command's own work begins. Whatever cobra refuses before that is
// wrong usage: an unknown command or flag, a bad value, a wrong number of arguments.
func onStart(cmd *cobra.Command, started func()) {
	if work := cmd.RunE; work != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			started()
			return work(cmd, args)
		}
	}
	for _, child := range cmd.Commands() {
		onStart(child, started)
	}
}
