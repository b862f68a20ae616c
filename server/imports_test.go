package server

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/weir/weir/"

// goList returns the fields of each line that go list prints, with the module's own paths shortened.
func goList(t *testing.T, format string, args ...string) (lines [][]string) {
	t.Helper()
	out, err := exec.Command("go", append([]string{"list", "-f", format}, args...)...).Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("go list %v: %v", args, err)
	}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, "")) {
		lines = append(lines, strings.Fields(line))
	}
	return lines
}

// layers are those of docs/architecture.md, from the bottom. A package may import
// only from the layers below its own.
var layers = [][]string{
	{"clock", "algorithms", "shard", "server/internal/timeheap", "server/internal/token"},
	{"engine", "engine/fleet/internal/link", "server/internal/address"},
	{"engine/fleet/internal/ledger", "server/internal/keys", "server/internal/route",
		"server/internal/archive", "server/internal/topk", "server/internal/watch", "server/internal/listen", "server/internal/trim", "server/internal/samples", "server/admin",
		"server/internal/record", "server/internal/sampler"},
	{"server/internal/bans"},
	{"engine/fleet", "server/internal/accesslog", "server/internal/decisionlog", "server/internal/traffic", "server/internal/statefile", "server/internal/limits"},
	{"server/internal/descriptor"},
	{"server/internal/rulefile", "server/internal/respond", "server/internal/reservation", "server/internal/statehome"},
	{"server/internal/match"},
	{"server/rules", "server/internal/fastwire"},
	{"server/sharedlimit", "server/promlimit", "server/internal/adapter", "server/replay"},
	{"server/internal/service", "server/httplimit", "server/fastlimit", "server/grpclimit"},
	{"server/internal/front/httpd", "server/internal/front/httpapi/wire", "server/internal/metrics"},
	{"server/internal/front/httpapi", "server/internal/front/forwardauth", "server/internal/front/adminapi", "server/internal/front/httpd/emptyserver",
		"server/internal/front/resp", "server/internal/front/envoy"},
	{"server", "server/internal/conformance", "server/internal/integration", "server/internal/front/envoy/emptyserver"},
}

func TestImportsPointOneWay(t *testing.T) {
	layerOf := func(pkg string) int {
		return slices.IndexFunc(layers, func(layer []string) bool { return slices.Contains(layer, pkg) })
	}
	for _, line := range goList(t, `{{.ImportPath}} {{join .Imports " "}}`, "../clock", "../algorithms", "../shard", "../engine/...", "./...") {
		own := layerOf(line[0])
		if own < 0 {
			t.Errorf("%s is in no layer", line[0])
		}
		for _, imported := range line[1:] {
			if layerOf(imported) >= own {
				t.Errorf("%s imports %s, which is not below it", line[0], imported)
			}
		}
	}
}

func TestTheServiceAndTheLimitsKnowNoProtocol(t *testing.T) {
	for _, line := range goList(t, `{{.ImportPath}} {{join .Imports " "}}`, "./internal/service", "./internal/limits") {
		for _, imported := range line[1:] {
			if strings.Contains(imported, "http") || strings.HasSuffix(imported, "/respond") || imported == "encoding/json" {
				t.Errorf("%s imports %s", line[0], imported)
			}
		}
	}
}

func TestProgramsCompileOnlyWhatTheyUse(t *testing.T) {
	engine := []string{"github.com/puzpuzpuz/xsync/v3"}
	rules := append([]string{"go.yaml.in/yaml/v3", "github.com/agnivade/levenshtein", "golang.org/x/text"}, engine...)
	for pkg, allowed := range map[string][]string{"../engine": engine, "./httplimit": rules} {
		for _, line := range goList(t, `{{with .Module}}{{if not .Main}}{{.Path}}{{end}}{{end}}`, "-deps", pkg) {
			if !slices.Contains(allowed, line[0]) {
				t.Errorf("%s compiles %s", pkg, line[0])
			}
		}
	}
}
