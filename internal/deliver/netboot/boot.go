package netboot

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/deliver/arming"
)

// archOf maps the architecture that iPXE was built for to the machine's.
var archOf = map[string]string{"i386": "amd64", "x86_64": "amd64", "arm64": "arm64"}

// boot tells iPXE to install, or else to boot from the disk.
func (s *Server) boot(w http.ResponseWriter, r *http.Request) {
	mac, err := net.ParseMAC(r.PathValue("mac"))
	if err != nil {
		http.Error(w, "that is not a MAC address", http.StatusBadRequest)
		return
	}
	who, script := mac.String(), diskScript
	x, err := s.Folder.index()
	if err == nil {
		if n := x.byMAC[who]; n == nil {
			err = errors.New("no node has this MAC address")
		} else {
			who = n.Name
			script, err = s.begin(r, x, n, mac)
		}
	}
	if err != nil {
		s.say(who, "booting from disk at %s, since %v", addressOf(r), err)
		script = diskScript
	}
	sendScript(w, script)
}

// begin binds a node's arming to the caller, and returns the script with its secret URL.
func (s *Server) begin(r *http.Request, x *index, n *generator.IndexedNode, mac net.HardwareAddr) (string, error) {
	from, query := addressOf(r), r.URL.Query()
	bind := func(a *arming.Arming) error { return a.Boot(target(n), from, time.Now()) }
	// A trial on a copy comes first, so that a boot which cannot work binds nothing.
	a, err := s.Folder.Armings.Get(n.Name)
	if err == nil {
		err = bind(&a)
	}
	if err != nil {
		return "", withRemedy(err, n.Name)
	}
	if err := s.mayBoot(x, n, mac, from); err != nil {
		return "", err
	}
	if arch := archOf[query.Get("arch")]; arch != "" && arch != n.Arch {
		return "", fmt.Errorf("it is an %s machine, and is declared as %s; correct its arch", arch, n.Arch)
	}
	release, err := s.Folder.ready(r.Context(), x, n)
	if err != nil {
		return "", err
	}
	if a, err = s.Folder.Armings.Change(n.Name, bind); err != nil {
		return "", withRemedy(err, n.Name)
	}
	s.noteLease(from, n.Name)
	s.say(n.Name, "booting the installer of %s at %s", strings.TrimSpace(n.OS+" "+cmp.Or(release.version, n.OSVersion)), from)

	// Plain DHCP has just worked for iPXE, unless it had no lease, or was on a VLAN such as net0-40.
	declared := usesIgnition(n) && n.Network != nil && (query.Get("lease") == "" || strings.Contains(query.Get("link"), "-"))
	return installScript(n, release, urls{base: base(r), node: n.Name, token: a.Token}, declared), nil
}

func withRemedy(err error, node string) error {
	if errors.Is(err, arming.ErrNotArmed) {
		return err
	}
	return fmt.Errorf("%w; to install it, run `rekindle reimage %s` again", err, node)
}

func sendScript(w http.ResponseWriter, script string) {
	w.Header().Set("Content-Type", "text/plain")
	w.Header().Set("Content-Length", strconv.Itoa(len(script)))
	w.Header().Set("Cache-Control", "no-store")
	_, _ = io.WriteString(w, script) // the machine has gone
}
