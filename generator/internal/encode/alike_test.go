package encode_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/generator/internal/encode"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// varied returns an input with other texts in some of its files and units.
func varied(in encode.Input, i int, text string) encode.Input {
	p := *in.Plan
	p.Files, p.Units = slices.Clone(p.Files), slices.Clone(p.Units)
	p.Files[i%len(p.Files)].Content = plan.Content(text)
	p.Units[i%len(p.Units)].Content += fmt.Sprintf("# %d\n", i)
	in.Plan, in.Envelope = &p, fmt.Append(slices.Clone(in.Envelope), i)
	return in
}

func TestALikeNodeGetsWhatButaneWouldMake(t *testing.T) {
	texts := []string{"", "plain", "a b\n%20 & \"c\"", strings.Repeat("{} ", 100), "\xff\x00", "\xfe\x01", "grüße", "null", "0x10"}
	for c := range byte(128) {
		texts[len(texts)-1] += string(c) + "some-words"
	}
	var models encode.Models
	for _, defaults := range []string{
		"", "platform: aws",
		`butane: {storage: {files: [{path: /etc/hostname, contents: {inline: mine}}]}, systemd: {units: [{name: kubelet.service, dropins: [{name: a.conf, contents: "[Unit]"}]}]}}`,
	} {
		c := cluster(t, defaults)
		for _, name := range []string{"flatcar", "fedora-coreos"} {
			in := inputs(t, c)[name]
			for i := range 4 * len(texts) {
				alone := varied(in, i/len(texts), texts[i%len(texts)])
				among := alone
				among.Models = &models
				if want, got := config(t, alone)[encode.IgnitionFile], config(t, among)[encode.IgnitionFile]; !bytes.Equal(got, want) {
					t.Fatalf("%s with %s and the text %q:\n%s\nButane makes:\n%s", name, defaults, texts[i%len(texts)], got, want)
				}
			}
		}
	}
}

func TestALikeNodesUnitIsValidated(t *testing.T) {
	in := inputs(t, cluster(t, ""))["flatcar"]
	in.Models = &encode.Models{}
	config(t, varied(in, 0, "a"))
	broken := varied(in, 0, "a")
	broken.Plan.Units[0].Content += "[Unclosed\n"
	if _, err := encode.Config(broken); err == nil {
		t.Error("a unit that Ignition refuses was written")
	}
}
