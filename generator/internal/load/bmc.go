package load

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/schema"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
)

// bmc reads a node's entry over the defaults', which often hold the login. A node without an address has none.
func (l *loader) bmc(own, defaults *spec.Value) *spec.BMC {
	v := mergeMaps(defaults, own)
	address, user, password := v.Get("address"), v.Get("user"), v.Get("password")
	if !given(address) {
		if given(own) && address == nil {
			l.Error(own.Pos, "the BMC has no address", "add one, such as https://192.0.2.111 or ipmi://192.0.2.111")
		}
		return nil
	}
	b := &spec.BMC{
		Address: l.parseURL(address, "the BMC's address", "https", "ipmi"), User: textOr(user, ""), Password: password, Pos: address.Pos,
		Fingerprint: l.hexBytes(v.Get("fingerprint"), sha256.Size, "a SHA-256 fingerprint"), UUID: l.hexBytes(v.Get("uuid"), 16, "a UUID"),
		BIOS: textOr(v.Get("firmware"), schema.DefaultFirmware) == "bios",
	}
	if b.Address == nil || refused(user) || refused(password) {
		return nil
	}
	b.Address.Host, b.Address.Path = strings.ToLower(b.Address.Host), strings.TrimRight(b.Address.Path, "/")
	if b.Address.Scheme == "https" && (b.Address.Path == "/redfish/v1" || b.Address.Path == "/redfish/v1/Systems") {
		b.Address.Path = ""
	}
	switch {
	case b.Address.User != nil:
		l.Error(address.Pos, "the BMC's address holds a user name or password", "move them to user and password")
	case b.Address.Path != "" && (b.Address.Scheme == "ipmi" || !strings.HasPrefix(b.Address.Path, "/redfish/v1/Systems/")):
		l.Error(address.Pos, "the BMC's address has a path that is not that of a Redfish system", "leave it out, or write it as https://HOST/redfish/v1/Systems/1")
	case b.User == "" || password == nil:
		l.Error(address.Pos, "the BMC lacks a user or a password", "give both, here or in defaults")
	case !passwordRef.MatchString(password.Text):
		l.Error(password.Pos, "a password does not belong in the cluster file", "write env:VARIABLE or file:PATH, and keep the password there")
	case b.Fingerprint != nil && b.Address.Scheme == "ipmi":
		l.Error(v.Get("fingerprint").Pos, "IPMI has no certificate", "remove fingerprint, or reach the BMC by Redfish")
	default:
		return b
	}
	return nil
}

// hexBytes takes the digits in either case, with the marks that programs print between them.
func (l *loader) hexBytes(v *spec.Value, size int, what string) []byte {
	if !given(v) {
		return nil
	}
	data, err := hex.DecodeString(strings.NewReplacer("sha256:", "", ":", "", "-", "", " ", "").Replace(strings.ToLower(v.Text)))
	if err != nil || len(data) != size {
		l.Error(v.Pos, "this is not "+what, "write its hex digits, with or without colons or dashes")
		return nil
	}
	return data
}

// Password reads one from where the cluster file says that it is.
func (f *File) Password(ref *spec.Value) (spec.Secret, spec.Findings) {
	l := &loader{dir: f.dir, read: map[string][]byte{}}
	password := l.password(ref)
	return password, l.Findings
}
