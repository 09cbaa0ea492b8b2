package agent

import (
	"net"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/api/examine"
)

func (a *agent) examiner() *examine.Examiner {
	e := &examine.Examiner{Plan: a.plan, Dial: new(net.Dialer).DialContext, Trouble: a.units.Trouble}
	if a.member != nil {
		e.Etcd = a.member.Space
	}
	return e
}
