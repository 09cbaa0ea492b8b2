package approver

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const reasonNameTaken = "NameTaken"

// judgeClone is what the rule adds for a clone that enrols, whose name and addresses nothing signs.
func judgeClone(record plan.Record, f facts) error {
	pool := record.Pool
	outside := slices.IndexFunc(record.Addresses, func(a netip.Addr) bool { return !pool.Contains(a) })
	taken := slices.IndexFunc(record.Addresses, func(a netip.Addr) bool { return slices.Contains(f.declared, a.String()) })
	switch {
	case !plan.IsCloneOf(pool.Name, record.Name):
		return deny("WrongName", "a clone of the pool", pool.Name, "has that name, a dash and its MAC address")
	case slices.Contains(f.declared, record.Name), f.stored != nil && f.stored.Record.Pool == nil:
		return deny(reasonNameTaken, record.Name, "is the name of a declared node")
	case outside >= 0 && record.Addresses[outside].IsUnspecified():
		return deny("OutOfRange", record.Name, "lacks an address of each IP family in the ranges of its pool,", pool.RangesText())
	case outside >= 0:
		return deny("OutOfRange", "the address", record.Addresses[outside].String(), "is outside the ranges of the pool", pool.Name+",", pool.RangesText())
	case !pool.Admits(record.Addresses):
		return deny("OutOfRange", "a clone has one address of each IP family, in the order of the ranges", pool.RangesText())
	case taken >= 0:
		return deny("AddressTaken", "the address", record.Addresses[taken].String(), "belongs to a declared node or to the API")
	}
	return nil
}

// judgeHolder lets a clone's name move to another address, unless another machine still has it.
// vouch is what the holder said of the new request.
func judgeHolder(holder plan.Record, answers bool, vouch nodeapi.Vouch) error {
	if answers && !vouch.Mine {
		return deny(reasonNameTaken, fmt.Sprintf("%s still answers at %s, so two machines have one MAC address", holder.Name, holder.Addresses[0]))
	}
	return nil
}
