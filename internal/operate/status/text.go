package status

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
)

// WriteText writes the table, and below it the errors, remedies and warnings.
func (r Report) WriteText(w io.Writer) error {
	_, err := io.WriteString(w, strings.Join(r.lines(r.Nodes), "\n")+"\n")
	return err
}

func (r Report) lines(rows []Row) []string {
	var table strings.Builder
	columns := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	showPlans := r.hasPlans()
	add := func(before, plan, system, after string) {
		if showPlans {
			before += "\t" + plan
		}
		if r.Wide {
			before += "\t" + system
		}
		fmt.Fprintln(columns, before+"\t"+after)
	}
	add("NODE\tADDRESS\tSTEP\tETCD", "PLAN", "OS\tKERNEL\tKUBERNETES\tCONTAINERD\tREBOOT", "WAITING FOR")
	var details grouped
	listed, counted := r.shown(rows)
	for _, row := range listed {
		add(fmt.Sprintf("%s\t%s\t%s\t%s", row.Name, row.Address, oneLine(row.State()), cmp.Or(row.EtcdRole, "-")), row.planCell(), row.systemCells(), cmp.Or(oneLine(row.Wait.Subject()), "-"))
	}
	for _, row := range slices.Concat(listed, counted) {
		details.add(row, strings.TrimSuffix(strings.TrimPrefix(row.Wait.Error+"; "+row.Wait.Remedy, "; "), "; "))
	}
	_ = columns.Flush() // a strings.Builder does not fail
	if len(counted) > 0 {
		fmt.Fprintf(&table, "and %d more workers, which --wide lists: %s\n", len(counted), countStates(counted))
	}
	for _, row := range r.Nodes {
		for _, warning := range row.Warnings {
			details.add(row, "warning: "+warning)
		}
		if row.Status != nil && row.Status.Patch.Wait.For != "" {
			details.add(row, "its patch is "+row.Status.Patch.Wait.String())
		}
		if text, remedy := r.KeysTrouble(row); text != "" {
			details.add(row, text+"; "+remedy)
		}
	}
	r.addPlans(&details)

	lines := strings.Split(table.String(), "\n") // ends with an empty line
	if r.summarised() {
		// What many nodes say comes first, since each silent machine's error has its own address in it.
		slices.SortStableFunc(details.order, func(a, b string) int {
			return cmp.Or(details.coreIn(b)-details.coreIn(a), len(details.rows[b])-len(details.rows[a]))
		})
	}
	for i, text := range details.order {
		if r.summarised() && i == mostExceptions {
			lines = append(lines, fmt.Sprintf("and %d more lines, which --wide prints", len(details.order)-i))
			break
		}
		lines = append(lines, fleet.Names(details.rows[text])+": "+oneLine(text))
	}
	if r.Rollout != nil {
		lines = append(lines, r.Rollout.Summary()+" ("+r.Rollout.Origin()+")")
	}
	if r.Rotation != nil {
		lines = append(lines, r.Rotation.String()+"; "+RotationRemedy)
	}
	for _, vip := range r.VIPs {
		lines = append(lines, vip.String())
	}
	if r.Backups != nil {
		lines = append(lines, r.Backups.String())
	}
	for _, clone := range r.Denied {
		lines = append(lines, denial(clone))
	}
	for _, note := range r.Notes {
		lines = append(lines, "note: "+note)
	}
	return append(lines, r.tally())
}

// systemCells returns the columns of a wide table.
func (r Row) systemCells() string {
	cells := []string{"-", "-", "-", "-", "-"}
	if r.Status != nil {
		cells[2], cells[3] = r.Status.Plan.Versions.Kubelet.String(), r.Status.Plan.Versions.Containerd.String()
	}
	if r.Status != nil && r.Status.System != nil {
		system := r.Status.System
		cells[0], cells[1], cells[4] = cmp.Or(oneLine(system.OS), "-"), oneLine(system.Kernel), "no"
		if system.RebootDue != "" {
			cells[4] = "due"
		}
	}
	return strings.Join(cells, "\t")
}

// grouped says once what many nodes say alike.
type grouped struct {
	order []string
	rows  map[string][]Row
}

func (g *grouped) add(row Row, text string) {
	if text == "" {
		return
	}
	if g.rows == nil {
		g.rows = map[string][]Row{}
	}
	if g.rows[text] == nil {
		g.order = append(g.order, text)
	}
	g.rows[text] = append(g.rows[text], row)
}

// coreIn is 1 if a control-plane or etcd node says the text.
func (g *grouped) coreIn(text string) int {
	if slices.ContainsFunc(g.rows[text], Row.core) {
		return 1
	}
	return 0
}

func oneLine(text string) string { return nodeapi.OneLine(text) }
