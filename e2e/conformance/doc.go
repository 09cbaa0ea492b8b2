// Package conformance runs Kubernetes' own conformance suite against a cluster in the lab, for "make conformance".
package conformance
