package plan

import (
	"bytes"
	"regexp"
	"strconv"
)

var passwordLine = regexp.MustCompile(`(?m)^\s*password = ('.*'|".*")\r?$`)

// PasswordsIn returns the passwords that a file sets on lines of their own, as TOML does. It is for
// files of the user's, whose format Rekindle does not know.
func PasswordsIn(content Content) (passwords []string) {
	if !bytes.Contains(content, []byte("password = ")) {
		return nil
	}
	for _, match := range passwordLine.FindAllSubmatch(content, -1) {
		quoted := string(match[1])
		password, err := strconv.Unquote(quoted)
		if err != nil || quoted[0] == '\'' {
			password = quoted[1 : len(quoted)-1]
		}
		passwords = append(passwords, password)
	}
	return passwords
}
