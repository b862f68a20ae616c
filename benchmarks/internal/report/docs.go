package report

import (
	"bytes"
	"embed"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/google/renameio/v2/maybe"

	"github.com/weir/weir/benchmarks/internal/result"
)

// The files that are written, from the top of the checkout.
const (
	readmePath      = "README.md"
	performancePath = "docs/performance.md"
	chartPath       = "docs/charts/paces.png"
	resultsPath     = "benchmarks/RESULTS.md"
)

//go:embed *.md.tmpl
var templateFiles embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"heading": heading,
	"grids": func(t *result.Table) (tables []string) {
		for _, g := range grids(t) {
			tables = append(tables, g.markdown("--:"))
		}
		return tables
	},
}).ParseFS(templateFiles, "*"))

// peerModules are the modules whose versions the page states.
var peerModules = []string{
	"golang.org/x/time", "github.com/sethvargo/go-limiter", "github.com/throttled/throttled/v2", "github.com/ulule/limiter/v3",
	"github.com/go-chi/httprate", "github.com/didip/tollbooth/v8", "go.uber.org/ratelimit", "github.com/go-redis/redis_rate/v10",
}

// WriteDocs writes the full results, the performance page, its chart and the
// README's headline in the checkout at root. It writes nothing unless it can
// render them all.
func WriteDocs(root string, run *result.Run) error {
	readme, err := os.ReadFile(filepath.Join(root, readmePath))
	if err != nil {
		return err
	}
	files, err := render(run)
	if err != nil {
		return err
	}
	if files[readmePath], err = withHeadline(string(readme), files[readmePath]); err != nil {
		return err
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

// render returns each file by its path. Of the README it has only the headline.
func render(run *result.Run) (map[string][]byte, error) {
	p := &picker{run: run}
	fields, chart := fieldsOf(p), p.regimesChart()
	if err := p.err(); err != nil {
		return nil, err
	}
	image, err := chart.png()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", chartPath, err)
	}
	files := map[string][]byte{chartPath: image}
	for path, name := range map[string]string{readmePath: "headline", performancePath: "performance", resultsPath: "results"} {
		var text bytes.Buffer
		if err := templates.ExecuteTemplate(&text, name+".md.tmpl", fields); err != nil {
			return nil, err
		}
		files[path] = text.Bytes()
	}
	return files, nil
}

// fields is what the templates can use. The tables in it are Markdown.
type fields struct {
	*result.Run
	Memory, Peers, Dates, Chart                       string
	Headlines, Regimes, InProcess, OverTheWire, Sizes string
	Losses, Shortfalls                                string
	Targets, Missed                                   int
}

func fieldsOf(p *picker) fields {
	var peers, dates []string
	for _, module := range peerModules {
		peers = append(peers, strings.TrimPrefix(module, "github.com/")+" "+p.run.Machine.Modules[module])
	}
	for _, s := range p.run.Suites {
		dates = append(dates, s.Date.Format(time.DateOnly))
	}
	slices.Sort(dates)
	short, targets, missed := shortfalls(p.run.Tables())
	return fields{
		Run: p.run, Memory: humanize.IBytes(p.run.Machine.Memory), Peers: strings.Join(peers, ", "),
		Dates: strings.Join(slices.Compact(dates), ", "), Chart: strings.TrimPrefix(chartPath, "docs/"),
		Headlines:   p.comparisons(headlines).markdown("--:"),
		Regimes:     p.regimes().markdown("--:"),
		InProcess:   p.comparisons(inProcess).markdown("--:"),
		OverTheWire: p.comparisons(overTheWire).markdown("--:"),
		Sizes:       p.comparisons(sizes).markdown("--:"),
		Losses:      losses(p.run.Tables(), "../"+resultsPath).markdown("---"),
		Shortfalls:  short.markdown("---"), Targets: targets, Missed: missed,
	}
}
