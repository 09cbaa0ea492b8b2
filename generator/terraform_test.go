package generator_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rekindle-k8s/rekindle/generator"
)

// openStack is as much of Keystone, Nova, Neutron and Glance as the example's provider calls.
type openStack struct {
	mu      sync.Mutex
	objects map[string]map[string]any
	made    int
	// booted holds the user-data of each server that was made, by name.
	booted map[string]string
}

func (o *openStack) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	o.mu.Lock()
	defer o.mu.Unlock()
	type object = map[string]any
	reply := func(status int, body object) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("X-Subject-Token", "token")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(body)
	}
	collection, id, _ := strings.Cut(strings.TrimPrefix(r.URL.Path[1:], "v2.0/"), "/")
	kind := strings.TrimSuffix(collection, "s")
	switch {
	case r.URL.Path == "/v3/auth/tokens":
		var catalog []object
		for _, service := range []string{"compute", "network", "image"} {
			catalog = append(catalog, object{"type": service, "endpoints": []object{{"interface": "public", "url": "http://" + r.Host + "/"}}})
		}
		reply(http.StatusCreated, object{"token": object{"catalog": catalog, "expires_at": "2999-01-01T00:00:00Z"}})
	case slices.Contains([]string{"flavor", "image", "network"}, kind):
		reply(http.StatusOK, object{kind: object{"id": id, "name": id}, "networks": []object{{"id": "network", "name": "network"}}})
	case r.Method == http.MethodPost:
		var body map[string]object
		_ = json.NewDecoder(r.Body).Decode(&body)
		made, status := body[kind], http.StatusCreated
		o.made++
		id = fmt.Sprint(kind, o.made)
		made["id"], made["status"], o.objects[id] = id, "ACTIVE", made
		if kind == "server" {
			made["flavor"], made["image"], status = object{"id": made["flavorRef"]}, object{"id": made["imageRef"]}, http.StatusAccepted
			made["addresses"] = object{"network": []object{{"addr": "192.0.2.1", "version": 4, "OS-EXT-IPS:type": "fixed"}}}
			o.booted[fmt.Sprint(made["name"])] = fmt.Sprint(made["user_data"])
		}
		reply(status, object{kind: made})
	case id == "" && kind == "port":
		reply(http.StatusOK, object{"ports": []object{o.objects[r.URL.Query().Get("id")]}})
	case o.objects[id] == nil:
		reply(http.StatusNotFound, nil)
	case r.Method == http.MethodDelete:
		delete(o.objects, id)
		w.WriteHeader(http.StatusNoContent)
	default:
		reply(http.StatusOK, object{kind: o.objects[id]})
	}
}

// The example is run by the real OpenTofu and OpenStack provider.
func TestAChangedConfigDoesNotReplaceARunningVM(t *testing.T) {
	tools := os.Getenv("REKINDLE_TOFU")
	if tools == "" {
		t.Skip("REKINDLE_TOFU is not set; make test sets it where there is micromamba")
	}
	t.Parallel()
	cloud := &openStack{objects: map[string]map[string]any{}, booted: map[string]string{}}
	server := httptest.NewServer(cloud)
	defer server.Close()
	dir := t.TempDir()
	write := func(name string, data []byte) {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	tofu := func(args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), filepath.Join(tools, "tofu"), slices.Insert(args, 1, "-no-color", "-input=false")...)
		cmd.Dir, cmd.Env = dir, []string{
			"HOME=" + dir, "CHECKPOINT_DISABLE=1", "OS_AUTH_URL=" + server.URL + "/v3", "OS_USERNAME=u", "OS_PASSWORD=p", "OS_DOMAIN_NAME=d", "OS_PROJECT_NAME=p",
			"TF_VAR_network_id=network", "TF_VAR_subnet_id=subnet", "TF_VAR_image_id=image", "TF_VAR_flavor_id=flavor",
		}
		said, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("tofu %s: %v\n%s", args, err, said)
		}
		return string(said)
	}
	var out *generator.Output
	regenerate := func(text string, lock generator.Lock) {
		out = generate(t, text, lock)
		index, err := json.Marshal(out.Index)
		if err != nil {
			t.Fatal(err)
		}
		write("out/index.json", index)
		for name, data := range out.Files {
			write("out/"+name, data)
		}
	}
	// apply expects these machines to be made, each from its present config, and no others.
	apply := func(names []string, args ...string) {
		t.Helper()
		tofu(append([]string{"apply", "-auto-approve"}, args...)...)
		cloud.mu.Lock()
		defer cloud.mu.Unlock()
		for _, name := range names {
			if cloud.booted["cloud-"+name] != base64.StdEncoding.EncodeToString(out.Files["nodes/"+name+"/user-data"]) {
				t.Errorf("%s did not get its config", name)
			}
		}
		if len(cloud.booted) != len(names) {
			t.Errorf("%d machines were made, want only %s", len(cloud.booted), names)
		}
		clear(cloud.booted)
	}

	cluster, module := example(t, "terraform/cluster.yaml"), example(t, "terraform/main.tf")
	write("main.tf", []byte(module))
	regenerate(cluster, generator.Lock{})
	tofu("init", "-plugin-dir="+filepath.Join(tools, "plugins"))
	apply([]string{"cp-1", "cp-2", "cp-3", "w-1"})

	regenerate(edit(t, cluster, "1.37.2", "1.37.3")+"  - {name: w-2, address: 192.0.2.22}\n", out.Lock)
	write("main.tf", []byte(edit(t, module, "[user_data, image_id]", "[]")))
	if plan := tofu("plan"); len(regexp.MustCompile(`user_data .* -> .* # forces replacement`).FindAllString(plan, -1)) != 4 {
		t.Errorf("without ignore_changes, the new configs should replace all four machines:\n%s", plan)
	}
	write("main.tf", []byte(module))
	apply([]string{"w-2", "cp-2"}, `-replace=openstack_compute_instance_v2.node["cp-2"]`)
	if plan := tofu("plan"); !strings.Contains(plan, "No changes") {
		t.Error(plan)
	}
}
