package approver

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	// A machine that is off fails within presenceDial; one that is there but slow gets presenceTimeout.
	presenceDial    = 2 * time.Second
	presenceTimeout = 4 * time.Second
)

// answers reports whether a clone is still at its recorded address, and what it says to a query.
// Its kubelet counts too, since a node works on while its firstboot is stopped.
func (a *approver) answers(ctx context.Context, clone plan.Record, query nodeapi.VouchQuery) (bool, nodeapi.Vouch) {
	ctx, cancel := context.WithTimeout(ctx, presenceTimeout)
	defer cancel()
	dialer := &net.Dialer{Timeout: presenceDial}
	var kubelet bool
	var wg sync.WaitGroup
	wg.Go(func() { kubelet = a.kubeletAnswers(ctx, dialer, clone) })
	client := nodeapi.NewClient(a.Credentials, clone.Peer(), dialer.DialContext)
	defer client.Close()
	vouch, _, err := client.Vouch(ctx, query)
	wg.Wait()
	return kubelet || isThere(err), vouch
}

// isThere reads the outcome of a call. In doubt, as when a machine takes the connection and is too
// busy to answer, the clone is there.
func isThere(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return false
	}
	_, refused := errors.AsType[*nodeapi.Error](err)
	return err == nil || refused || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
}

func (a *approver) kubeletAnswers(ctx context.Context, dialer *net.Dialer, clone plan.Record) bool {
	// A serving certificate is valid for an address, which may have passed to another clone.
	secure := tls.Dialer{NetDialer: dialer, Config: &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: a.KubeletCAs, VerifyConnection: func(state tls.ConnectionState) error {
		if state.PeerCertificates[0].Subject.CommonName != KubeletPrefix+clone.Name {
			return errors.New("it is another node's kubelet")
		}
		return nil
	}}}
	conn, err := secure.DialContext(ctx, "tcp", netip.AddrPortFrom(clone.Addresses[0], plan.KubeletPort).String())
	if err != nil {
		return false
	}
	_ = conn.Close() // the handshake was all
	return true
}

// confirmClone is what the call-back adds for a clone that enrols: its other address must be its
// own too, and its name must be free.
func (a *approver) confirmClone(ctx context.Context, granted grant) error {
	if others := granted.record.Addresses[1:]; len(others) > 0 {
		if err := a.callBack(ctx, granted.record.Resolve(plan.Clone{Name: granted.record.Name, Addresses: others}), granted.vouch); err != nil {
			return err
		}
	}
	if granted.stored == nil {
		return a.clearAddress(ctx, granted.record)
	}
	if granted.stored.Record.Addresses[0] == granted.record.Addresses[0] {
		return nil
	}
	answers, vouch := a.answers(ctx, granted.stored.Record, granted.vouch)
	return judgeHolder(granted.stored.Record, answers, vouch)
}
