package scenario

import "testing"

// Bake has machines that are imaged from now on start from templates, as lab.Cluster.Bake does.
func (c *Cluster) Bake() {
	c.T.Helper()
	c.Must(c.Site.Bake(c.T.Context()))
	c.Logf("the templates are baked")
}

// NewBaked is New with machines made from templates, which download and unpack nothing.
func NewBaked(t *testing.T, yaml string) *Cluster {
	t.Helper()
	c := New(t, yaml)
	c.Bake()
	return c
}

// StartBaked is Start with such machines.
func StartBaked(t *testing.T, yaml string) *Cluster {
	t.Helper()
	c := NewBaked(t, yaml)
	c.Boot(c.Names()...)
	c.Joined()
	return c
}
