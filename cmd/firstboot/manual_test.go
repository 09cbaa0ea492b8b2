package main

import (
	"testing"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/internal/testkit/manualtest"
)

func TestTheManualsCommandsAreAccepted(t *testing.T) {
	manualtest.CheckCommands(t, manualtest.Pages(t, "../.."), func() *cobra.Command { return newRootCommand(t.Context(), func() {}) })
}
