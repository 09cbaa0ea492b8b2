// Package yamltree reads YAML as people save it into values that remember where they stood and how
// they were typed. It resolves aliases and merge keys, and refuses input built to exhaust memory.
package yamltree

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/textfile"
)

// The limits on one file, each well above real use.
const (
	MaxBytes          = 16 << 20
	MaxEntries        = 500_000 // of lists and maps, as written
	MaxDepth          = 64
	MaxExpandedValues = 2_000_000 // with every alias written out
	MaxExpandedBytes  = 64 << 20
)

// Parse returns the documents of a file, leaving out empty ones. It returns false if the file could
// not be read to its end; either way, it adds what is wrong to findings.
func Parse(file string, data []byte, findings *spec.Findings) ([]*spec.Value, bool) {
	start := spec.Pos{File: file, Line: 1, Column: 1}
	if len(data) > MaxBytes {
		findings.Error(start, fmt.Sprintf("the file is larger than the limit of %d MiB", MaxBytes>>20), "check that it is the right file, and move long content to files of its own")
		return nil, false
	}
	text, fault := textfile.Decode(data)
	if fault != nil {
		findings.Error(spec.Pos{File: file, Line: fault.Line, Column: fault.Column}, fault.Cause, textfile.Remedy)
		return nil, false
	}
	if !checkText(file, text, findings) {
		return nil, false
	}
	if countEntries(text) > MaxEntries {
		findings.Error(start, fmt.Sprintf("the file has more than the limit of %d entries", MaxEntries), "move what nodes share to defaults, and long content to files of its own")
		return nil, false
	}
	loader, err := yaml.NewLoader(bytes.NewReader(text), yaml.WithPlugin(loaderlimits.New(loaderlimits.DepthValue(MaxDepth))))
	if err != nil {
		reportSyntax(file, text, err, findings)
		return nil, false
	}
	b := builder{file: file, findings: findings, anchors: map[*yaml.Node]*built{}}
	var documents []*spec.Value
	for {
		var document yaml.Node
		if err := loader.Load(&document); errors.Is(err, io.EOF) {
			return documents, true
		} else if err != nil {
			reportSyntax(file, text, err, findings)
			return nil, false
		}
		for _, root := range document.Content {
			value, _ := b.build(root, 0)
			if b.stopped {
				return nil, false
			}
			if value.Kind != spec.Null || value.Refused {
				documents = append(documents, value)
			}
		}
	}
}

// reportSyntax turns the parser's error into a finding. It never quotes the line, which may hold a
// secret.
func reportSyntax(file string, text []byte, err error, findings *spec.Findings) {
	pos := spec.Pos{File: file, Line: 1, Column: 1}
	var syntax *yaml.LoadError
	if !errors.As(err, &syntax) {
		findings.Error(pos, "this is not YAML: "+err.Error(), "correct the syntax")
		return
	}
	if syntax.Mark.Line > 0 {
		pos.Line, pos.Column = syntax.Mark.Line, max(syntax.Mark.Column, 1)
	}
	if at := bytes.Index(append([]byte("\n"), text...), []byte("\n<<<<<<< ")); at >= 0 {
		pos.Line, pos.Column = bytes.Count(text[:at], []byte("\n"))+1, 1
		findings.Error(pos, "the file holds the markers of a merge conflict", "resolve the conflict")
		return
	}
	line := lineAt(text, pos.Line)
	indent := line[:len(line)-len(strings.TrimLeft(line, " \t-"))]
	switch message := syntax.Message; {
	case strings.Contains(message, "max depth"):
		findings.Error(pos, tooDeep, "flatten them")
	case strings.Contains(indent, "\t"):
		pos.Column = strings.IndexByte(indent, '\t') + 1
		findings.Error(pos, "the line is indented with a tab", "indent with spaces, as YAML requires")
	case strings.HasPrefix(line, "```"):
		findings.Error(pos, "the line is a Markdown code fence", "delete it")
	case strings.Contains(line+lineAt(text, pos.Line-1), ":\u00a0"):
		findings.Error(pos, "a no-break space follows a colon on this line or the one above", "replace it with a plain space")
	case strings.Contains(message, "unknown anchor"):
		findings.Error(pos, "the alias names no anchor above it", "define the anchor first, or put quotes round a value that starts with *")
	case syntax.ContextMark.Line > 0 && syntax.ContextMark.Line != pos.Line:
		findings.Error(pos, fmt.Sprintf("this is not YAML: %s %s that starts on line %d", message, syntax.ContextMsg, syntax.ContextMark.Line), syntaxRemedy)
	default:
		findings.Error(pos, "this is not YAML: "+message, syntaxRemedy)
	}
}

const syntaxRemedy = "check the indentation, brackets and quotes here and just above"

var tooDeep = fmt.Sprintf("values are nested deeper than the limit of %d levels", MaxDepth)

func lineAt(text []byte, number int) string {
	for line := range bytes.Lines(text) {
		if number--; number == 0 {
			return string(line)
		}
	}
	return ""
}
