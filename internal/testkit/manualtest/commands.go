package manualtest

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// CheckCommands fails t for each command line of a program that the program would refuse as wrong
// usage. It runs none of them.
//
// A line in a code block must be complete. One in a sentence may leave out arguments. If it begins
// with one of rekindle's commands and has a flag, it may also leave out the word rekindle.
func CheckCommands(t *testing.T, pages []Page, newRoot func() *cobra.Command) {
	t.Helper()
	program := newRoot().Name()
	var commands []string
	for _, c := range newRoot().Commands() {
		commands = append(commands, c.Name())
	}
	checked := 0
	check := func(page Page, args []string, complete bool) {
		checked++
		if err := accepts(newRoot(), args, complete); err != nil {
			t.Errorf("%s: %s %s: %v", page.Path, program, strings.Join(args, " "), err)
		}
	}
	for _, page := range pages {
		for _, block := range page.Blocks {
			for _, words := range block.commands() {
				if len(words) > 1 && words[0] == program {
					check(page, words[1:], true)
				}
			}
		}
		for _, span := range page.Spans {
			switch words := strings.Fields(optional.Replace(span)); {
			case len(words) < 2:
			case words[0] == program:
				check(page, words[1:], false)
			case program == "rekindle" && slices.Contains(commands, words[0]) && slices.ContainsFunc(words, isFlag):
				check(page, words, false)
			}
		}
	}
	if checked == 0 {
		t.Errorf("the manual shows no command of %s", program)
	}
	t.Logf("checked %d command lines", checked)
}

func accepts(root *cobra.Command, args []string, complete bool) error {
	root.InitDefaultCompletionCmd()
	cmd, rest, err := root.Find(args)
	if err != nil {
		return err
	}
	cmd.InitDefaultHelpFlag()
	if err := cmd.ParseFlags(rest); err != nil || !complete {
		return err
	}
	return errors.Join(cmd.ValidateArgs(cmd.Flags().Args()), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
}

func isFlag(word string) bool { return strings.HasPrefix(word, "-") }

var (
	optional          = strings.NewReplacer("[", "", "]", "")
	commentOrRedirect = regexp.MustCompile(`(^|\s)[#>].*`)
	separator         = regexp.MustCompile(`&&|[|;]`)
)

// commands splits a block of shell into the words of each command.
func (b Block) commands() [][]string {
	var commands [][]string
	for line := range strings.Lines(strings.ReplaceAll(b.Text, "\\\n", " ")) {
		line, prompted := strings.CutPrefix(line, "$ ")
		if !prompted && b.Language != "sh" && b.Language != "" {
			continue
		}
		for _, command := range separator.Split(commentOrRedirect.ReplaceAllString(line, ""), -1) {
			commands = append(commands, strings.Fields(strings.TrimPrefix(strings.TrimSpace(command), "sudo ")))
		}
	}
	return commands
}
