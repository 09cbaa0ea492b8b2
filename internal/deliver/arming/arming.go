// Package arming keeps the operator's word that a machine may be wiped and given its config, once.
// "rekindle reimage" gives it and "rekindle serve" acts on it, each in a process of its own.
package arming

import (
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"
)

const format = 1

// grace lets an install that began just in time fetch its config.
const grace = 30 * time.Minute

// ErrNotArmed is the answer for a node that is not armed, and for a wrong token.
var ErrNotArmed = errors.New("it is not armed")

// Arming is one node's. The zero value is not armed.
type Arming struct {
	Format int `json:"format"`
	// Token is the secret part of the node's URL.
	Token string `json:"token"`
	// Target is the machine and the disk that the operator agreed to wipe.
	Target  string    `json:"target"`
	Expires time.Time `json:"expires"`
	// Address is the one that was given the token.
	Address netip.Addr `json:"address,omitzero"`
	// Takers are the addresses that the config was sent to.
	Takers []netip.Addr `json:"takers,omitempty"`
	// Failure is what the installer said when it last failed.
	Failure string `json:"failure,omitempty"`
	// Installed ends the arming. The token stays, since the report may have to be sent again.
	Installed bool `json:"installed,omitempty"`
}

// New returns an arming with a fresh token.
func New(target string, expires time.Time) Arming {
	return Arming{Format: format, Token: rand.Text(), Target: target, Expires: expires}
}

// Pending reports whether a netboot would wipe the machine now.
func (a Arming) Pending(now time.Time) bool {
	return a.Token != "" && !a.Installed && now.Before(a.Expires)
}

// Boot binds the arming to a machine that netboots. The firmware's own lease plays no part: the
// address is iPXE's, which every installer fetches its config from.
func (a *Arming) Boot(target string, from netip.Addr, now time.Time) error {
	if err := a.allows(target, from, now); err != nil {
		return err
	}
	a.Address = from
	return nil
}

// Admit returns nil if a request may have the node's config.
func (a Arming) Admit(token, target string, from netip.Addr, now time.Time) error {
	if !a.Holds(token) || !a.Address.IsValid() {
		return ErrNotArmed
	}
	return a.allows(target, from, now.Add(-grace))
}

func (a Arming) allows(target string, from netip.Addr, now time.Time) error {
	switch {
	case a.Token == "" || a.Installed:
		return ErrNotArmed
	case !now.Before(a.Expires):
		return errors.New("its arming has expired")
	case a.Target != target:
		return fmt.Errorf("it was armed for %s, and is now declared as %s", a.Target, target)
	case a.Address.IsValid() && a.Address != from:
		return fmt.Errorf("its arming is bound to %s, which asked first", a.Address)
	}
	return nil
}

// Take notes that the config is about to be sent.
func (a *Arming) Take(token string, to netip.Addr) error {
	if !a.Holds(token) {
		return ErrNotArmed
	}
	if !slices.Contains(a.Takers, to) {
		a.Takers = append(a.Takers, to)
	}
	return nil
}

// Over reports whether the config can no longer be had.
func (a Arming) Over(now time.Time) bool { return a.Installed || !now.Before(a.Expires.Add(grace)) }

// Leak says, of an arming that has ended, who took the config and did not install it. It is empty if nobody did.
func (a Arming) Leak() string {
	var strangers []string
	for _, taker := range a.Takers {
		if !a.Installed || taker != a.Address {
			strangers = append(strangers, taker.String())
		}
	}
	if len(strangers) == 0 {
		return ""
	}
	return "its config was taken by " + strings.Join(strangers, " and ") + ", and no install from there has followed; " +
		"unless that was this machine, the config and its keys have leaked"
}

// Holds reports whether a token is this arming's.
func (a Arming) Holds(token string) bool {
	return a.Token != "" && subtle.ConstantTimeCompare([]byte(token), []byte(a.Token)) == 1
}

// Finish ends the arming. The token alone suffices, however late and from whichever address, since
// a report that was turned away would have the machine wiped twice.
func (a *Arming) Finish(token string) error {
	if !a.Holds(token) {
		return ErrNotArmed
	}
	a.Installed = true
	return nil
}

// Fail lets the machine try again, after a reboot that may bring it another lease.
func (a *Arming) Fail(token, cause string) error {
	if !a.Holds(token) {
		return ErrNotArmed
	}
	a.Address, a.Failure = netip.Addr{}, cause
	return nil
}
