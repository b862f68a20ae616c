package report

import (
	_ "embed"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/google/renameio/v2/maybe"

	"github.com/weir/weir/benchmarks/internal/result"
)

//go:embed performance.md.tmpl
var pageText string

var pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{
	"hasChart":  func(t *result.Table) bool { _, ok := chartOf(t); return ok },
	"chartPath": func(t *result.Table) string { return chartPath(t.ID) },
	"grids": func(t *result.Table) (tables []string) {
		for _, g := range grids(t) {
			tables = append(tables, g.markdown("--:"))
		}
		return tables
	},
}).Parse(pageText))

// peerModules are the modules whose versions the page states.
var peerModules = []string{
	"golang.org/x/time", "github.com/sethvargo/go-limiter", "github.com/throttled/throttled/v2", "github.com/ulule/limiter/v3",
	"github.com/go-chi/httprate", "github.com/didip/tollbooth/v8", "go.uber.org/ratelimit", "github.com/go-redis/redis_rate/v10",
}

// chartPath is where a table's chart lies, from docs/.
func chartPath(id string) string { return path.Join("charts", id+".png") }

// WriteDocs writes docs/performance.md, its charts and the README's headline in
// the checkout at root. It writes nothing unless it can render them all.
func WriteDocs(root string, run *result.Run) error {
	readme, err := os.ReadFile(filepath.Join(root, "README.md"))
	if err != nil {
		return err
	}
	files := map[string][]byte{}
	if files["README.md"], err = withHeadline(string(readme), run); err != nil {
		return err
	}
	if files["docs/performance.md"], err = page(run); err != nil {
		return err
	}
	for _, t := range run.Tables() {
		if c, ok := chartOf(t); ok {
			if files["docs/"+chartPath(t.ID)], err = c.png(); err != nil {
				return fmt.Errorf("the chart of %s: %w", t.ID, err)
			}
		}
	}
	for name, content := range files {
		name = filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			return err
		}
		if err := maybe.WriteFile(name, content, 0o644); err != nil {
			return err
		}
	}
	return nil
}

func page(run *result.Run) ([]byte, error) {
	var peers, dates []string
	for _, module := range peerModules {
		peers = append(peers, strings.TrimPrefix(module, "github.com/")+" "+run.Machine.Modules[module])
	}
	for _, s := range run.Suites {
		dates = append(dates, s.Date.Format(time.DateOnly))
	}
	slices.Sort(dates)
	// A grid with only its heading is left out.
	ifAny := func(g grid) string {
		if len(g) == 1 {
			return ""
		}
		return g.markdown("---")
	}
	short, targets, missed := shortfalls(run.Tables())
	var text strings.Builder
	err := pageTemplate.Execute(&text, struct {
		*result.Run
		Memory, Peers, Dates                   string
		PeerLosses, BaselineLosses, Shortfalls string
		Targets, Missed                        int
	}{
		run, humanize.IBytes(run.Machine.Memory), strings.Join(peers, ", "), strings.Join(slices.Compact(dates), ", "),
		ifAny(losses(run.Tables(), result.Peer)), ifAny(losses(run.Tables(), result.Baseline)), ifAny(short), targets, missed,
	})
	return []byte(text.String()), err
}
