package netboot

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/deliver/arming"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const maxReport = 16 << 10

func (s *Server) report(w http.ResponseWriter, r *http.Request) {
	var report plan.InstallReport
	if json.NewDecoder(http.MaxBytesReader(w, r.Body, maxReport)).Decode(&report) != nil {
		http.Error(w, "that is not a report", http.StatusBadRequest)
		return
	}
	s.take(w, r, report)
}

// abandon is iPXE's report that it could not start the installer.
func (s *Server) abandon(w http.ResponseWriter, r *http.Request) {
	s.take(w, r, plan.InstallReport{
		State:   plan.InstallFailed,
		Message: fmt.Sprintf("iPXE could not load or start the installer, with its error %.16s; see the machine's console", r.URL.Query().Get("errno")),
	})
}

// take answers only once the outcome is on disk, since the machine then reboots.
func (s *Server) take(w http.ResponseWriter, r *http.Request, report plan.InstallReport) {
	_, n, ok := s.nodeOf(w, r)
	if !ok {
		return
	}
	token, repeated := r.PathValue("token"), false
	// An installer's error may quote the URL.
	message := printable(strings.ReplaceAll(report.Message, token, "SECRET"))
	_, err := s.Folder.Armings.Change(n.Name, func(a *arming.Arming) error {
		switch repeated = a.Installed; {
		case report.State == plan.InstallDone:
			return a.Finish(token)
		case report.State == plan.InstallFailed:
			return a.Fail(token, message)
		case !a.Holds(token):
			return arming.ErrNotArmed
		}
		return nil
	})
	switch {
	case errors.Is(err, arming.ErrNotArmed):
		s.sayOnce(n.Name, "a report from %s is ignored, since it belongs to no present arming", addressOf(r))
		http.NotFound(w, r)
	case err != nil:
		s.notYet(w, n.Name, err)
	case repeated:
	case report.State == plan.InstallDone:
		s.say(n.Name, "installed, and no longer armed")
	case report.State == plan.InstallFailed:
		s.say(n.Name, "install failed: %s; it stays armed, and tries again when it next netboots", message)
	default:
		s.noteLease(addressOf(r), n.Name)
		s.say(n.Name, "installing: %s", message)
	}
}
