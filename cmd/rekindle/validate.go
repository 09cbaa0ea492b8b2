package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/generator"
)

func newValidateCommand(g *globals) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "validate",
		Short: "Check the cluster file, offline and without secrets",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			findings := generator.Validate(g.file, time.Now())
			if asJSON {
				return reportJSON(cmd, report{Findings: findings})
			}
			if findings.HasErrors() {
				return findings
			}
			printFindings(cmd.ErrOrStderr(), findings)
			fmt.Fprintln(cmd.OutOrStdout(), g.file, "is valid")
			return nil
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the findings as JSON")
	return cmd
}

// report is what validate and generate print with --json.
type report struct {
	Valid    bool               `json:"valid"`
	Findings generator.Findings `json:"findings"`
	Output   string             `json:"output,omitempty"`
	Nodes    []generatedNode    `json:"nodes,omitempty"`
	Pools    []generatedNode    `json:"pools,omitempty"`
}

type generatedNode struct {
	Name    string `json:"name"`
	Serial  int    `json:"serial"`
	Changed bool   `json:"changed"`
	Config  string `json:"config"`
}

func reportJSON(cmd *cobra.Command, r report) error {
	r.Valid, r.Findings = !r.Findings.HasErrors(), append(generator.Findings{}, r.Findings...)
	if err := printJSON(cmd.OutOrStdout(), r); err != nil || r.Valid {
		return err
	}
	return errReported
}
