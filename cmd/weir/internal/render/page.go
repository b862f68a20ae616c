package render

import (
	"cmp"
	_ "embed" // for the page's template
	"html/template"
	"io"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/server/replay"
)

// maxCharted bounds the limits that get charts, since a file may give thousands of clients a rate.
const maxCharted = 30

var (
	//go:embed page.html
	pageText string
	//go:embed page.css
	pageStyle string
)

// page is parsed on use, so that no other command pays for it.
func page() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{
		"comma": humanize.Comma, "counted": counted, "percent": percent, "title": title, "rate": rate, "peak": peak, "unit": unit, "span": span,
		"wide":     func(n int) int64 { return int64(n) },
		"date":     func(t time.Time) string { return t.Format(time.DateTime) },
		"timeline": timelineChart, "peaks": peaksChart, "mistakes": mistakes,
	}).Parse(pageText))
}

// Page writes the report as HTML that loads nothing and runs no script.
func Page(w io.Writer, rulesFile string, r *replay.Report) error {
	var order []int // of the limits with traffic, the most denied first
	for i, l := range r.Limits {
		if l.Keys > 0 {
			order = append(order, i)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(r.Limits[b].Denied, r.Limits[a].Denied) })
	order = order[:min(len(order), maxCharted)]
	charted := map[int]bool{}
	for _, i := range order {
		charted[i] = true
	}
	return page().Execute(w, struct {
		*replay.Report
		File, Assumption string
		Style            template.CSS
		Order            []int
		Charted          map[int]bool
	}{r, rulesFile, assumption, template.CSS(pageStyle), order, charted})
}
