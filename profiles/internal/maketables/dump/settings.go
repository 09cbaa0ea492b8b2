//go:build ignore

// This program prints the path and type of every setting in a kubelet's config file. maketables
// builds it in a module of its own against one release.
package main

import (
	"encoding/json"
	"log"
	"os"
	"reflect"
	"strings"

	"k8s.io/kubelet/config/v1beta1"
)

// decoded are the types that read their own JSON.
var decoded = map[string]string{
	"Duration":           "duration",
	"Time":               "string",
	"Quantity":           "quantity",
	"QuantityValue":      "quantity",
	"TimeOrMetaDuration": "durationOrInt",
}

func walk(t reflect.Type, path string, into map[string]string) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		if into[path] = decoded[t.Name()]; into[path] == "" {
			log.Fatalf("%s: %s reads its own JSON; add it to the list of such types", path, t)
		}
		return
	}
	switch t.Kind() {
	case reflect.Struct:
		into[path] = "struct"
		fields(t, path+".", into)
	case reflect.Slice:
		into[path] = "list"
		walk(t.Elem(), path+"[]", into)
	case reflect.Map:
		into[path] = "map"
		walk(t.Elem(), path+"{}", into)
	case reflect.Float32, reflect.Float64:
		into[path] = "float"
	case reflect.Int, reflect.Uint:
		into[path] = t.Kind().String() + "64"
	default:
		into[path] = t.Kind().String()
	}
}

func fields(t reflect.Type, prefix string, into map[string]string) {
	for i := range t.NumField() {
		f := t.Field(i)
		switch name, _, _ := strings.Cut(f.Tag.Get("json"), ","); {
		case name == "" && f.Anonymous:
			fields(f.Type, prefix, into)
		case name != "" && name != "-":
			walk(f.Type, prefix+name, into)
		}
	}
}

func main() {
	settings := map[string]string{}
	fields(reflect.TypeFor[v1beta1.KubeletConfiguration](), "", settings)
	if err := json.NewEncoder(os.Stdout).Encode(settings); err != nil {
		log.Fatal(err)
	}
}
