package options

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/profiles"
)

var settingNames = vocabulary[profiles.Type]{
	owner: "kubelet", noun: "setting",
	table: func(o *profiles.Options) profiles.Table[profiles.Type] { return o.Settings },
}

// header is what a config pasted whole starts with. The tables describe no other.
var header = map[string]string{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}

// fields checks a struct of the kubelet's config. prefix is its path and a dot, or empty at the top.
// The kubelet itself only logs an unknown field, and runs without it.
func (ch *checker) fields(prefix string, v *spec.Value) {
	if v == nil {
		return
	}
	for _, f := range v.Fields {
		path := prefix + f.Key
		if want, fixed := header[path]; fixed && f.Value.Text != want {
			ch.findings.Error(f.Value.Pos, fmt.Sprintf("the %s of the kubelet's config must be %s", path, want), "remove it")
		} else if strings.ContainsAny(f.Key, ".[{") && ch.release.Settings.Entries[path] != "" {
			ch.findings.Error(f.Pos, fmt.Sprintf("kubelet %s has no setting %s", ch.release.version, quote(f.Key)), "write it as maps within maps")
		} else if _, ok := settingNames.lookUp(ch, path, f.Pos); ok {
			ch.setting(path, f.Value)
		}
	}
}

var inMessages = strings.NewReplacer("[]", "", "{}", "")

func (ch *checker) setting(path string, v *spec.Value) {
	kind := ch.release.Settings.Entries[path]
	switch {
	case v.Kind == spec.Null:
	case kind == "struct" && v.Kind == spec.Map:
		ch.fields(path+".", v)
	case kind == "map" && v.Kind == spec.Map:
		for _, f := range v.Fields {
			ch.setting(path+"{}", f.Value)
		}
	case kind == "list" && v.Kind == spec.List:
		for _, item := range v.Items {
			ch.setting(path+"[]", item)
		}
	case !decodes(kind, v):
		what, got, remedy := "the setting", v.Kind.String(), "give "+types[kind].wanted
		if strings.HasSuffix(path, "[]") || strings.HasSuffix(path, "{}") {
			what = "an entry of"
		}
		switch v.Kind {
		case spec.String:
			got = "the text " + quote(v.Text)
		case spec.Bool, spec.Int, spec.Float:
			got = fmt.Sprintf("%.*s", longestName, v.Text)
			if kind == "string" {
				remedy = "put it in quotes, since the kubelet wants text"
			}
		case spec.Null, spec.List, spec.Map:
		}
		ch.findings.Error(v.Pos, fmt.Sprintf("%s %s of kubelet %s cannot be %s", what, inMessages.Replace(path), ch.release.version, got), remedy)
	}
}

// decodes reports whether the kubelet reads a scalar as a type. It sees JSON, so unlike a flag's
// parser it never takes text for a number or a number for text.
func decodes(kind profiles.Type, v *spec.Value) bool {
	switch kind {
	case "bool":
		return v.Kind == spec.Bool
	case "string", "duration":
		return v.Kind == spec.String && types[kind].parses(v.Text)
	case "durationOrInt":
		return decodes("duration", v) || decodes("int64", v)
	case "quantity":
		return v.Kind == spec.String && types[kind].parses(strings.TrimSpace(v.Text)) || decodes("float", v)
	case "float":
		return v.Kind == spec.Int || v.Kind == spec.Float && !math.IsInf(v.Float, 0) && !math.IsNaN(v.Float)
	case "int32", "int64", "uint32", "uint64":
		return v.Kind == spec.Int && types[kind].parses(strconv.FormatInt(v.Int, 10)) ||
			v.Kind == spec.Float && types[kind].parses(strconv.FormatFloat(v.Float, 'f', -1, 64))
	}
	return false
}
