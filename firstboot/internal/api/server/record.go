package server

import (
	"log/slog"
	"net/http"
	"slices"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

// routine are the calls that change nothing and copy nothing private. Any other is logged.
var routine = []nodeapi.Route{
	nodeapi.RouteStatus.Route(), nodeapi.RouteExamine.Route(), nodeapi.RouteVouch.Route(), nodeapi.RouteInstallDisk.Route(),
	nodeapi.RouteOffer.Route(), nodeapi.RouteRollout.Route(), nodeapi.RouteArtifact, nodeapi.RouteView, nodeapi.RouteReach.Route(),
	nodeapi.RouteClones.Route(), nodeapi.RouteEnrolled.Route(), nodeapi.RouteEtcd.Route(), nodeapi.RouteClaim.Route(),
	nodeapi.RoutePatchStop.Route(), nodeapi.RouteSites, nodeapi.RouteSnapshots.Route(), nodeapi.RouteKubernetes, // which is in the audit log
}

// record logs who has changed or copied what. Nodes repeat their calls until they work, so only the
// operator's failures are logged, and no node that asks for its own plan.
func record(route nodeapi.Route, req *http.Request, from caller, err error) {
	if slices.Contains(routine, route) || !from.person() && (err != nil || route == nodeapi.RouteCommittedPlan.Route()) {
		return
	}
	const longestName = 100
	by := req.Header.Get(nodeapi.ByHeader)
	log := slog.With("call", route, "identity", req.TLS.PeerCertificates[0].Subject.CommonName, "from", from.address)
	if by != "" {
		log = log.With("by", by[:min(len(by), longestName)])
	}
	if err != nil {
		log.Info("a call to the node API has failed", "error", err)
	} else {
		log.Info("served a call to the node API")
	}
}
