package netboot

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"
	"unicode"
)

const (
	// quietFor is how long a line that clients cause again and again is not repeated.
	quietFor = 30 * time.Second
	// maxRemembered bounds what strangers on the network can make the log remember.
	maxRemembered = 1 << 14
)

// journal writes one line for each thing that a machine does.
type journal struct {
	mu     sync.Mutex
	said   map[string]time.Time
	leases map[netip.Addr]string
}

// printable keeps what comes from the network from steering a terminal or forging a line.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}

func (s *Server) say(who, format string, args ...any) {
	text := printable(fmt.Sprintf(format, args...))
	s.journal.mu.Lock()
	defer s.journal.mu.Unlock()
	_, _ = io.WriteString(s.Log, time.Now().Format(time.TimeOnly)+" "+who+": "+text+"\n") // serving matters more
}

func (s *Server) sayOnce(who, format string, args ...any) {
	j, line := &s.journal, who+" "+fmt.Sprintf(format, args...)
	j.mu.Lock()
	recent := time.Since(j.said[line]) < quietFor
	if !recent {
		if j.said == nil || len(j.said) > maxRemembered {
			j.said = map[string]time.Time{}
		}
		j.said[line] = time.Now()
	}
	j.mu.Unlock()
	if !recent {
		s.say(who, format, args...)
	}
}

// noteLease remembers the address that a node netboots from, which is seldom its declared one.
func (s *Server) noteLease(from netip.Addr, node string) {
	s.journal.mu.Lock()
	defer s.journal.mu.Unlock()
	if s.journal.leases == nil {
		s.journal.leases = map[netip.Addr]string{}
	}
	s.journal.leases[from] = node
}

// nameAt returns the node at an address, or else the address.
func (s *Server) nameAt(from netip.Addr) string {
	if x, err := s.Folder.index(); err == nil && x.byAddress[from] != "" {
		return x.byAddress[from]
	}
	s.journal.mu.Lock()
	defer s.journal.mu.Unlock()
	if node := s.journal.leases[from]; node != "" {
		return node
	}
	return from.String()
}

// Declared reports whether a node has a MAC address.
func (s *Server) Declared(mac net.HardwareAddr) bool {
	x, err := s.Folder.index()
	return err == nil && x.byMAC[mac.String()] != nil
}

// Note logs a line about the machine with a MAC address.
func (s *Server) Note(mac net.HardwareAddr, text string) {
	who := mac.String()
	if x, err := s.Folder.index(); err != nil {
		text = err.Error()
	} else if n := x.byMAC[who]; n != nil {
		who = n.Name
	}
	s.sayOnce(who, "%s", text)
}
