package settings

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"
	"sigs.k8s.io/yaml"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	authorizedKeys = ".ssh/authorized_keys"
	// ignitionKeys is read by Fedora CoreOS's sshd, and Flatcar makes authorizedKeys from it again.
	ignitionKeys = ".ssh/authorized_keys.d/ignition"
)

type account struct {
	name, home string
	uid, gid   int
}

// keyOf returns a line's key without its options and its comment, or nothing if it has none.
func keyOf(line string) string {
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line))
	if err != nil {
		return ""
	}
	return string(key.Marshal())
}

// setKeys takes every key that an earlier plan had, in a line that this one has not, from every account: cloud-init also
// gives root a copy. Keys that no plan has named stay.
func (k *Settler) setKeys(ctx context.Context, earlier []plan.Settings, want []string) error {
	gone := map[string]bool{}
	for _, s := range earlier {
		for _, line := range s.SSHKeys {
			gone[keyOf(line)] = gone[keyOf(line)] || !slices.Contains(want, line)
		}
	}
	accounts, err := k.accounts(ctx)
	if err != nil {
		return err
	}
	user, unknown := k.user()
	var failed error
	for _, a := range accounts {
		var add []string
		if a.name == user {
			add = want
		}
		err := k.editKeys(ctx, a, authorizedKeys, gone, add)
		if k.plan.Host.User != "" {
			err = errors.Join(err, k.editKeys(ctx, a, ignitionKeys, gone, add))
		}
		if a.name == user || a.uid == 0 {
			failed = errors.Join(failed, err)
		} else if err != nil {
			// Its owner must not be able to hold the change up.
			slog.Warn("an account that no config gave keys to is passed over", "error", err)
		}
	}
	if len(want) > 0 && !slices.ContainsFunc(accounts, func(a account) bool { return a.name == user }) {
		return errors.Join(failed, cmp.Or(unknown, fmt.Errorf("the machine has no user %q, who would get them", user)))
	}
	return failed
}

func (k *Settler) editKeys(ctx context.Context, a account, name string, gone map[string]bool, add []string) error {
	// The account's owner may have put links there, so nothing outside the home is followed to.
	home, err := os.OpenRoot(k.root + a.home)
	var before []byte
	if err == nil {
		defer home.Close()
		before, err = readPlain(home, name)
	}
	switch missing := errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR); {
	case missing && len(add) == 0:
		return nil
	case home == nil, err != nil && !missing:
		return fmt.Errorf("the keys of %s: %w", a.name, err)
	}
	var lines []string
	for line := range strings.Lines(string(before)) {
		if line = strings.TrimRight(line, "\r\n"); !gone[keyOf(line)] {
			lines = append(lines, line)
		}
	}
	for _, line := range add {
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	after := strings.Join(append(lines, ""), "\n")
	if after == string(before) {
		return nil
	}
	dir := filepath.Dir(name)
	if err := errors.Join(home.MkdirAll(dir, 0o700), home.Lchown(".ssh", a.uid, a.gid), home.Lchown(dir, a.uid, a.gid)); err != nil {
		return err
	}
	partial := name + ".partial"
	_ = home.Remove(partial) // if one is left, the next call says so
	file, err := home.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(after)
	if err := errors.Join(err, file.Chown(a.uid, a.gid), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := home.Rename(partial, name); err != nil {
		return err
	}
	path := filepath.Join(home.Name(), name)
	return errors.Join(durable.Sync(filepath.Dir(path)), host.Relabel(ctx, filepath.Join(home.Name(), ".ssh"), filepath.Dir(path), path))
}

// endHold lets sshd take keys, which the config has kept it from.
func (k *Settler) endHold(ctx context.Context) error {
	if _, err := os.Lstat(k.root + plan.SSHHoldPath); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := durable.Remove(k.root + plan.SSHHoldPath); err != nil {
		return err
	}
	// It must not be left half done, since nothing would try again.
	return k.tellActive(context.WithoutCancel(ctx), "reload-or-restart", plan.SSHUnits)
}

// readPlain refuses a pipe, whose reading would never end.
func readPlain(home *os.Root, name string) ([]byte, error) {
	if info, err := home.Stat(name); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a plain file", name)
	}
	return home.ReadFile(name)
}

// accounts asks the C library, since Flatcar and Fedora CoreOS keep theirs in several places.
func (k *Settler) accounts(ctx context.Context) (all []account, err error) {
	passwd, err := k.run(ctx, "getent", "passwd")
	for line := range strings.Lines(string(passwd)) {
		fields := strings.Split(line, ":")
		if len(fields) < 7 || !filepath.IsAbs(fields[5]) {
			continue
		}
		uid, badUID := strconv.Atoi(fields[2])
		gid, badGID := strconv.Atoi(fields[3])
		if badUID == nil && badGID == nil {
			all = append(all, account{name: fields[0], home: fields[5], uid: uid, gid: gid})
		}
	}
	return all, err
}

// user returns the one to whom the config gave the keys. For cloud-init that is its default user: a later file's wins, and the user-data's last.
func (k *Settler) user() (name string, err error) {
	if k.plan.Host.User != "" {
		return k.plan.Host.User, nil
	}
	more, _ := filepath.Glob(k.root + "/etc/cloud/cloud.cfg.d/*.cfg") // the pattern is sound
	var configs [][]byte
	for _, path := range append([]string{k.root + "/etc/cloud/cloud.cfg"}, more...) {
		text, err := os.ReadFile(path)
		if err != nil {
			return "", fmt.Errorf("finding cloud-init's default user: %w", err)
		}
		configs = append(configs, text)
	}
	type named struct{ Name string }
	var override string
	for _, text := range append(configs, k.plan.Machine.CloudConfig) {
		// The key user is a name or a map. A config that cannot be read one way says nothing that way.
		var system struct {
			Info struct {
				Default named `json:"default_user"`
			} `json:"system_info"`
		}
		var plain struct{ User string }
		var full struct{ User named }
		_, _, _ = yaml.Unmarshal(text, &system), yaml.Unmarshal(text, &plain), yaml.Unmarshal(text, &full)
		name, override = cmp.Or(system.Info.Default.Name, name), cmp.Or(full.User.Name, plain.User, override)
	}
	return cmp.Or(override, name), nil
}
