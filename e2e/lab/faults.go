package lab

import (
	"context"
	"fmt"
	"strings"
)

// A Fault is a set of rules in the switch that drop packets without a word.
type Fault struct {
	lab   *Lab
	table string
}

// Drop drops the packets that fit any of these nftables matches, such as
// "ip daddr 192.0.2.11 meta length > 1200". The matches see packets as they enter
// and leave the switch's ports, which Machine.Port names.
func (l *Lab) Drop(ctx context.Context, matches ...string) (*Fault, error) {
	rules := strings.Join(matches, " drop\n") + " drop\n"
	return l.fault(ctx, `
		chain entering {
			type filter hook prerouting priority 0
			`+rules+`
		}
		chain leaving {
			type filter hook postrouting priority 0
			`+rules+`
		}`)
}

// Block keeps everyone, the operator too, from a TCP port of a machine.
func (l *Lab) Block(ctx context.Context, m *Machine, port int) (*Fault, error) {
	return l.Drop(ctx, fmt.Sprintf("oifname %q tcp dport %d", m.Port(), port))
}

// Partition cuts a group of machines off from all others. They still reach each
// other, and the operator reaches both sides.
func (l *Lab) Partition(ctx context.Context, group ...*Machine) (*Fault, error) {
	var ports []string
	for _, m := range group {
		ports = append(ports, fmt.Sprintf("%q", m.Port()))
	}
	set := "{ " + strings.Join(ports, ", ") + " }"
	// A mark carries the sender's side across the router too. Each partition has a
	// bit of its own, and the operator's packets, which entered by no port, have none.
	l.mu.Lock()
	side := 2 << (l.rules % 30)
	l.mu.Unlock()
	return l.fault(ctx, fmt.Sprintf(`
		chain entering {
			type filter hook prerouting priority 0
			meta mark set meta mark | 1
			iifname %[1]s meta mark set meta mark | %[2]d
		}
		chain leaving {
			type filter hook postrouting priority 0
			oifname %[1]s meta mark & %[3]d == 1 drop
			oifname != %[1]s meta mark & %[2]d != 0 drop
		}`, set, side, side|1))
}

func (l *Lab) fault(ctx context.Context, chains string) (*Fault, error) {
	l.mu.Lock()
	l.rules++
	f := &Fault{lab: l, table: fmt.Sprintf("fault%d", l.rules)}
	l.mu.Unlock()
	cmd := l.Command(ctx, "nft", "-f", "-")
	cmd.Stdin = strings.NewReader("table bridge " + f.table + " {" + chains + "\n}\n")
	return f, run(cmd)
}

// Heal lifts the fault.
func (f *Fault) Heal(ctx context.Context) error {
	return run(f.lab.Command(ctx, "nft", "delete", "table", "bridge", f.table))
}
