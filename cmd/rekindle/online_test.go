package main

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestConfirm(t *testing.T) {
	ask := func(ctx context.Context, in io.Reader) error {
		cmd := &cobra.Command{}
		cmd.SetContext(ctx)
		cmd.SetIn(in)
		cmd.SetErr(io.Discard)
		return confirm(cmd, "Go on?")
	}
	agreeing := []string{"y\n", " YES\r\n", "yes"}
	for _, answer := range append([]string{"\n", "n\n", "yesterday\n", ""}, agreeing...) {
		yes := slices.Contains(agreeing, answer)
		if err := ask(t.Context(), strings.NewReader(answer)); (err == nil) != yes {
			t.Errorf("the answer %q gives %v", answer, err)
		}
	}

	silent, keyboard := io.Pipe()
	defer keyboard.Close()
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	if ask(ctx, silent) == nil {
		t.Error("an interrupt counts as yes")
	}
}
