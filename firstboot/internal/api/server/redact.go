package server

import (
	"bytes"
	"io"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// redactor passes whole lines on, without passwords.
type redactor struct {
	to       io.Writer
	replacer *strings.Replacer
	partial  []byte
}

func newRedactor(to io.Writer, p *plan.Plan) *redactor {
	return &redactor{to: to, replacer: p.Redactor()}
}

func (r *redactor) Write(p []byte) (int, error) {
	r.partial = append(r.partial, p...)
	end := bytes.LastIndexByte(r.partial, '\n') + 1
	lines := r.replacer.Replace(string(r.partial[:end]))
	r.partial = slices.Delete(r.partial, 0, end)
	_, err := io.WriteString(r.to, lines)
	return len(p), err
}
