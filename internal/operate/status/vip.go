package status

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
)

// VIP is the API's virtual address, and where it is.
type VIP struct {
	Address netip.Addr `json:"address"`
	// Holders are the nodes that say that they have it: one, if all is well.
	Holders []string `json:"holders"`
}

// String returns one line.
func (v VIP) String() string {
	if len(v.Holders) == 0 {
		return fmt.Sprintf("the VIP %s is held by no node that answers", v.Address)
	}
	return fmt.Sprintf("the VIP %s is held by %s", v.Address, strings.Join(v.Holders, " and "))
}

// vips goes by what the nodes run, so there are two while a change of the address is rolled out.
func vips(answers fleet.Answers) []VIP {
	var found []VIP
	for _, a := range answers.Where(func(a fleet.Answer) bool { return a.Answered() && a.Status.VIP != nil }) {
		state := a.Status.VIP
		i := slices.IndexFunc(found, func(v VIP) bool { return v.Address == state.Address })
		if i < 0 {
			i, found = len(found), append(found, VIP{Address: state.Address, Holders: []string{}})
		}
		if state.Held {
			found[i].Holders = append(found[i].Holders, a.Node.Name)
		}
	}
	return found
}
