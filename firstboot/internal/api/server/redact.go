package server

import (
	"bytes"
	"encoding/base64"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// shortestPassword keeps a password such as "a" from making the whole log unreadable.
const shortestPassword = 4

// passwordsOf returns the passwords of the registries and the proxy, in the forms in which a
// program might log them, longest first. Only the node is sure to know them.
func passwordsOf(p *plan.Plan) []string {
	plain := slices.Clone(p.Passwords)
	var forms []string
	for _, text := range []string{p.Sources.URL, p.Sources.Proxy.HTTP, p.Sources.Proxy.HTTPS} {
		if parsed, err := url.Parse(text); err == nil {
			if password, _ := parsed.User.Password(); password != "" {
				plain = append(plain, password)
				forms = append(forms, base64.StdEncoding.EncodeToString([]byte(parsed.User.Username()+":"+password)))
			}
		}
	}
	for _, password := range plain {
		if quoted := strconv.Quote(password); len(password) >= shortestPassword {
			forms = append(forms, password, quoted[1:len(quoted)-1], url.QueryEscape(password), url.PathEscape(password))
		}
	}
	slices.SortFunc(forms, func(a, b string) int { return len(b) - len(a) })
	return forms
}

// redactor passes whole lines on, without passwords.
type redactor struct {
	to       io.Writer
	replacer *strings.Replacer
	partial  []byte
}

func newRedactor(to io.Writer, p *plan.Plan) *redactor {
	var pairs []string
	for _, password := range passwordsOf(p) {
		pairs = append(pairs, password, "[removed]")
	}
	return &redactor{to: to, replacer: strings.NewReplacer(pairs...)}
}

func (r *redactor) Write(p []byte) (int, error) {
	r.partial = append(r.partial, p...)
	end := bytes.LastIndexByte(r.partial, '\n') + 1
	lines := r.replacer.Replace(string(r.partial[:end]))
	r.partial = slices.Delete(r.partial, 0, end)
	_, err := io.WriteString(r.to, lines)
	return len(p), err
}
