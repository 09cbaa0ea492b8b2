// Package redfishtest is a fake of the little of Redfish that powers a machine.
package redfishtest

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
)

// The login of every fake.
const (
	User     = "admin"
	Password = "hunter2"
)

// BMC is one fake. Its fields are set before it is started.
type BMC struct {
	UUID, MAC string
	On        bool
	// PoweredOn, if set, is called when it does that.
	PoweredOn func(netboot bool)

	*httptest.Server
	mu      sync.Mutex
	netboot bool
	orders  []string
}

// Start serves until the test ends.
func (b *BMC) Start(t *testing.T) *BMC {
	const system = "/redfish/v1/Systems/1"
	mux := http.NewServeMux()
	handle := func(pattern string, answer func(*http.Request) string) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			b.mu.Lock()
			defer b.mu.Unlock()
			if user, password, _ := r.BasicAuth(); r.URL.Path != "/redfish/v1/" && (user != User || password != Password) {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			_, _ = io.WriteString(w, answer(r)) // the client says so
		})
	}
	only := func(path string) func(*http.Request) string {
		return func(*http.Request) string {
			return fmt.Sprintf(`{"Members@odata.count": 1, "Members": [{"@odata.id": %q}]}`, path)
		}
	}
	handle("GET /redfish/v1/{$}", func(*http.Request) string { return "{}" })
	handle("GET /redfish/v1/Systems", only(system))
	handle("GET "+system+"/links", only(system+"/links/1"))
	handle("GET "+system+"/links/1", func(*http.Request) string { return fmt.Sprintf(`{"MACAddress": %q}`, b.MAC) })
	handle("GET "+system, func(*http.Request) string {
		return fmt.Sprintf(`{"@odata.id": %q, "UUID": %q, "PowerState": %q, "EthernetInterfaces": {"@odata.id": "%[1]s/links"}, "Actions": {"#ComputerSystem.Reset": {"target": "%[1]s/reset"}}}`,
			system, b.UUID, map[bool]string{true: "On", false: "Off"}[b.On])
	})
	handle("PATCH "+system, func(r *http.Request) string {
		var change struct{ Boot map[string]string }
		err := json.NewDecoder(r.Body).Decode(&change)
		if b.netboot = fmt.Sprint(change.Boot) == "map[BootSourceOverrideEnabled:Once BootSourceOverrideTarget:Pxe]"; !b.netboot {
			t.Errorf("the BMC was told %v (%v)", change, err)
		}
		b.orders = append(b.orders, "netboot")
		return ""
	})
	handle("POST "+system+"/reset", func(r *http.Request) string {
		var reset struct{ ResetType string }
		if err := json.NewDecoder(r.Body).Decode(&reset); err != nil {
			t.Error(err)
		}
		if b.On, b.orders = reset.ResetType == "On", append(b.orders, reset.ResetType); b.On && b.PoweredOn != nil {
			b.PoweredOn(b.netboot)
		}
		return ""
	})
	b.Server = httptest.NewUnstartedServer(mux)
	b.Config.ErrorLog = log.New(io.Discard, "", 0)
	b.StartTLS()
	t.Cleanup(b.Close)
	t.Setenv("BMC_PASSWORD", Password)
	return b
}

// Keys returns those of its entry in a cluster file, other than the fingerprint.
func (b *BMC) Keys() string {
	return fmt.Sprintf(`address: %q, user: %s, password: "env:BMC_PASSWORD"`, b.URL, User)
}

// Pinned is Keys with the fingerprint.
func (b *BMC) Pinned() string {
	return fmt.Sprintf(`%s, fingerprint: "%x"`, b.Keys(), sha256.Sum256(b.Certificate().Raw))
}

// Halt is the machine powering itself off.
func (b *BMC) Halt() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.On = false
}

// Orders returns all that it was told.
func (b *BMC) Orders() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.orders)
}
