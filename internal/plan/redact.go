package plan

import (
	"encoding/base64"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// shortestPassword keeps a password such as "a" from making the whole log unreadable.
const shortestPassword = 4

// Redactor removes the plan's passwords from a text, in the forms in which a program might log them.
func (p *Plan) Redactor() *strings.Replacer {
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
	var pairs []string
	for _, form := range forms {
		pairs = append(pairs, form, "[removed]")
	}
	return strings.NewReplacer(pairs...)
}
