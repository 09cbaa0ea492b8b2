package host

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
)

// An Action is what becomes of the packets that fit a table's rules.
type Action int

// The actions.
const (
	// DropForwarded comes before other programs' filters.
	DropForwarded Action = iota
	// DropIncoming is the same for packets to this machine.
	DropIncoming
	// Masquerade comes after other programs' source NAT.
	Masquerade
	// DropNewLeaving is for packets of new connections only. It comes before source NAT, and just before the
	// enforcer of NetworkPolicies, which labels as accepted whatever its own rules do not ask it about.
	DropNewLeaving
	// DropNewIncoming is for such packets to this machine, after IPVS has taken its own.
	DropNewIncoming
)

// Table is a table of nftables rules that is kept in place, since a firewall's reload flushes all. It
// speaks netlink, so the OS image needs no nft.
type Table struct {
	Name   string
	Action Action

	loaded []Rule
	seen   time.Time
}

// trustTableFor keeps a burst of passes, as when many Nodes change, from each asking the kernel.
const trustTableFor = 3 * time.Second

// Load replaces the table with the rules in one transaction, unless it has them already.
func (t *Table) Load(rules []Rule) error {
	chain, action := t.chain()
	// A transaction is one message, which a set of thousands of addresses makes large.
	conn, err := nftables.New(nftables.WithSockOptions(func(c *netlink.Conn) error { return c.SetWriteBuffer(4 << 20) }))
	if err != nil {
		return err
	}
	if !t.seen.IsZero() && reflect.DeepEqual(rules, t.loaded) {
		if time.Since(t.seen) < trustTableFor {
			return nil
		}
		if present, err := conn.GetRules(chain.Table, chain); err == nil && len(present) == len(rules) {
			t.seen = time.Now()
			return nil
		}
	}
	// Deleting a table that is not there would fail.
	conn.DelTable(conn.AddTable(chain.Table))
	conn.AddTable(chain.Table)
	conn.AddChain(chain)
	for i, rule := range rules {
		conditions, err := rule.conditions(sets{conn, chain.Table, i})
		if err != nil {
			return fmt.Errorf("making the nftables table %s: %w", t.Name, err)
		}
		verdict := action
		if rule.Queue != 0 {
			verdict = append(lacksLabels(rule.Unless), &expr.Queue{Num: rule.Queue})
		}
		if t.Action == DropNewLeaving || t.Action == DropNewIncoming {
			conditions = append(isNew(), conditions...)
		}
		if key := expr.MetaKeyOIFNAME; rule.Link != "" {
			if chain.Hooknum == nftables.ChainHookInput {
				key = expr.MetaKeyIIFNAME
			}
			conditions = append(conditions, metaIs(key, []byte(rule.Link+"\x00")...)...)
		}
		conn.AddRule(&nftables.Rule{Table: chain.Table, Chain: chain, Exprs: append(conditions, verdict...)})
	}
	if err := conn.Flush(); err != nil {
		return fmt.Errorf("making the nftables table %s: %w", t.Name, err)
	}
	t.loaded, t.seen = rules, time.Now()
	return nil
}

func (t *Table) chain() (*nftables.Chain, []expr.Any) {
	chain := &nftables.Chain{
		Table: &nftables.Table{Family: nftables.TableFamilyINet, Name: t.Name}, Name: "postrouting", Type: nftables.ChainTypeFilter,
		Hooknum: nftables.ChainHookPostrouting, Priority: new(*nftables.ChainPriorityFilter - 10),
	}
	switch t.Action {
	case Masquerade:
		chain.Type, chain.Priority = nftables.ChainTypeNAT, new(*nftables.ChainPriorityNATSource+10)
		return chain, []expr.Any{&expr.Masq{}}
	case DropForwarded:
		chain.Name, chain.Hooknum = "forward", nftables.ChainHookForward
	case DropIncoming:
		chain.Name, chain.Hooknum = "input", nftables.ChainHookInput
	case DropNewLeaving:
		chain.Priority = new(*nftables.ChainPriorityNATSource - 6)
	case DropNewIncoming:
		chain.Name, chain.Hooknum, chain.Priority = "input", nftables.ChainHookInput, new(*nftables.ChainPriorityNATSource+2)
	}
	return chain, []expr.Any{&expr.Verdict{Kind: expr.VerdictDrop}}
}

// DeleteTables deletes some tables in one transaction, if the first of them is there.
func DeleteTables(names ...string) error {
	conn, err := nftables.New()
	if err != nil {
		return err
	}
	tables, err := conn.ListTablesOfFamily(nftables.TableFamilyINet)
	if err != nil || !slices.ContainsFunc(tables, func(t *nftables.Table) bool { return t.Name == names[0] }) {
		return err
	}
	for _, name := range names {
		conn.DelTable(conn.AddTable(&nftables.Table{Family: nftables.TableFamilyINet, Name: name}))
	}
	return conn.Flush()
}
